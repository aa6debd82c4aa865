import { h } from './dom.js';
import { amount, seconds, whole } from './format.js';
import { loadModels } from './overview.js';
import { button, empty, field, heading, input, select } from './parts.js';
import { call, path, send, state } from './state.js';

/** @typedef {{id: string, label: string, url: string, name: string, simulated?: boolean}} Choice */
/**
 * @typedef {object} Turn
 * @property {string} prompt
 * @property {string} answer
 * @property {string} reasoning
 * @property {string} [error]
 * @property {string | null} [replica]
 * @property {number} [first] seconds to the first token
 * @property {number} [last] seconds to the last token
 * @property {any} [usage]
 */

/** @returns {Promise<Choice[]>} */
async function loadChoices() {
  if (!state.session?.manages) {
    return (await call('GET', '../v1/models')).data.map((/** @type {any} */ { id }) => ({ id, label: id, name: id, url: '../v1' }));
  }
  return (await loadModels()).models.flatMap(({ model: { metadata: { namespace, name }, status } }) => {
    const shared = { url: path`../${namespace}/${name}/v1`, simulated: status?.engine === 'sim' };
    const label = `${namespace === 'default' ? '' : `${namespace}/`}${name}`;
    const adapters = (status?.serving?.adapters ?? []).map((/** @type {any} */ adapter) =>
      ({ ...shared, id: `${namespace}/${name}/${adapter.name}`, label: `${label} + ${adapter.name}`, name: adapter.name }));
    const phase = status?.phase ?? 'Pending';
    return [{ ...shared, id: `${namespace}/${name}`, label: phase === 'Running' ? label : `${label} (${phase})`, name: status?.serving?.name ?? name }, ...adapters];
  });
}

/** Yields the data of each server-sent event. @param {Response} response */
async function* events(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = '', part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split('\n');
    rest = lines.pop() ?? '';
    yield* lines.filter((line) => line.startsWith('data:')).map((line) => line.slice(5).trim());
  }
}

/** Fills a turn from a streamed answer. @param {Turn} turn @param {string} url @param {object} body @param {AbortSignal} signal */
async function stream(turn, url, body, signal) {
  const started = performance.now();
  const response = await send('POST', `${url}/chat/completions`, { ...body, stream: true, stream_options: { include_usage: true } }, signal);
  turn.replica = response.headers.get('X-Recua-Replica');
  let finished = false;
  for await (const data of events(response)) {
    if (data === '[DONE]') return;
    const { choices, usage, error } = JSON.parse(data);
    if (error) throw new Error(error.message ?? error);
    const delta = choices?.[0]?.delta ?? {};
    const [content, reasoning] = [delta.content ?? '', delta.reasoning ?? delta.reasoning_content ?? ''];
    if (content || reasoning) turn.last = (performance.now() - started) / 1000;
    turn.first ??= turn.last;
    Object.assign(turn, { answer: turn.answer + content, reasoning: turn.reasoning + reasoning, usage: usage ?? turn.usage });
    finished ||= Boolean(choices?.[0]?.finish_reason);
    drawSoon();
  }
  if (!finished) throw new Error('The answer broke off.');
}

let frame = 0;
function drawSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(state.draw);
}

/** @param {Turn} turn */
function figures({ first, last, usage, replica }) {
  const rate = usage?.completion_tokens > 1 && first && last && last > first && (usage.completion_tokens - 1) / (last - first);
  return h('ul.figures', [
    first && `first token ${seconds(first)}`,
    rate && `${amount(rate)} tokens/s`,
    usage && `${whole(usage.prompt_tokens)} in, ${whole(usage.prompt_tokens_details?.cached_tokens ?? 0)} cached`,
    usage && `${whole(usage.completion_tokens)} out`,
    replica && `replica ${replica}`,
  ].map((text) => text && h('li', text)));
}

/** @param {Turn} turn @param {boolean} running */
const turnView = (turn, running) => [
  h('div.prompt', turn.prompt),
  h('div.reply', turn.reasoning && h('p.reasoning', turn.reasoning), h(running ? 'p.answer.running' : 'p.answer', turn.answer),
    turn.error && h('p.problem', turn.error), figures(turn)),
];

/** @param {Turn[]} turns @param {string} system */
const messagesOf = (turns, system) => [
  ...(system.trim() ? [{ role: 'system', content: system }] : []),
  ...turns.filter(({ answer }) => answer).flatMap(({ prompt, answer }) => [{ role: 'user', content: prompt }, { role: 'assistant', content: answer }]),
];

/** @param {string} wanted the id of the model to start with @returns {import('./state.js').Page} */
export function playgroundPage(wanted) {
  /** @type {Turn[]} */
  const turns = [];
  /** @type {AbortController | null} */
  let running = null;

  /** @param {any} event @param {Choice} choice */
  async function ask(event, choice) {
    event.preventDefault();
    const { prompt, system, temperature, tokens } = event.target.elements;
    if (running || !prompt.value.trim()) return;
    const number = (/** @type {HTMLInputElement} */ { value }) => (value === '' ? undefined : Number(value));
    const messages = [...messagesOf(turns, system.value), { role: 'user', content: prompt.value }];
    /** @type {Turn} */
    const turn = { prompt: prompt.value, answer: '', reasoning: '' };
    turns.push(turn);
    [running, prompt.value] = [new AbortController(), ''];
    state.draw();
    await stream(turn, choice.url, { model: choice.name, messages, temperature: number(temperature), max_tokens: number(tokens) }, running.signal)
      .catch((error) => (turn.error = error.name === 'AbortError' ? '' : error.message));
    running = null;
    state.draw();
  }

  /** @param {any} event */
  function sendOnEnter(event) {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  }

  function clear() {
    running?.abort();
    turns.length = 0;
    state.draw();
  }

  /** @param {Choice[]} choices */
  function conversation(choices) {
    const choice = choices.find(({ id }) => id === wanted) ?? choices[0];
    const onchange = (/** @type {any} */ event) => {
      wanted = event.target.value;
      state.draw();
    };
    return h('form.playground', { onsubmit: (event) => ask(event, choice) },
      h('section.card.talk',
        h('div.turns', { tabindex: 0, role: 'log', 'aria-busy': String(Boolean(running)) }, turns.length
          ? h('div', turns.map((turn) => turnView(turn, Boolean(running) && turn === turns.at(-1))))
          : empty(`Ask ${choice.name}`, h('p', 'Each answer shows its timing, its cached tokens and the replica that wrote it.'))),
        h('div.composer', h('textarea', { name: 'prompt', rows: 2, placeholder: 'Message', 'aria-label': 'Message', onkeydown: sendOnEnter }),
          running ? button('Stop', () => running?.abort()) : h('button.primary', { type: 'submit' }, 'Send'))),
      h('aside.card.settings',
        field('Model', select({ name: 'model', onchange }, choices.map(({ id, label }) => [id, label]), choice.id), choice.simulated ? 'Simulated: its answers mean nothing.' : ''),
        field('System message', h('textarea', { name: 'system', rows: 4 })),
        h('div.fields', field('Temperature', input('temperature', { type: 'number', min: 0, max: 2, step: 'any', placeholder: 'Default' })),
          field('Most tokens', input('tokens', { type: 'number', min: 1, placeholder: 'Default' })))));
  }

  return {
    title: 'Playground',
    load: loadChoices,
    leave: () => running?.abort(),
    view: (choices) => [
      heading('Playground', 'Through the gateway, as any client', turns.length > 0 && button('Clear', clear)),
      choices.length ? conversation(choices) : h('section.card', empty('No model to talk to', h('p', 'Models show here once they are served.'), h('a.button', { href: '#/' }, 'Go to the models'))),
    ],
  };
}
