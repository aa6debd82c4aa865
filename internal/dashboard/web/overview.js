import { serveDialog } from './actions.js';
import { sparkline } from './chart.js';
import { h } from './dom.js';
import { amount, counted, percent, seconds, whole } from './format.js';
import { badge, bar, button, card, downloaded, empty, heading, notice, snippet, table, tile } from './parts.js';
import { call, gatewayURL, path, state } from './state.js';
import { connect } from './connect.js';

/** @typedef {{model: any, traffic: any}} Row */

/** @returns {Promise<{models: Row[], note?: string}>} */
export async function loadModels() {
  const overview = await call('GET', path`api/models?namespace=${state.namespace}`);
  for (const { model } of overview.models) state.knownNamespaces.add(model.metadata.namespace);
  return overview;
}

/** What runs a Model and from where, in a few words. @param {any} model */
export function origin({ spec, status }) {
  if (spec.external) return `External · ${spec.external.urls.join(', ')}`;
  const engine = status?.engine ?? spec.engine?.type;
  return [engine === 'sim' ? 'Simulated' : engine, spec.source].filter(Boolean).join(' · ');
}

/** Ready and wanted replicas over both roles. @param {any} model @returns {[number, number]} */
export function replicaCounts({ status }) {
  const sum = (/** @type {string} */ field) => (status?.[field] ?? 0) + (status?.prefill?.[field] ?? 0);
  return [sum('readyReplicas'), sum('desiredReplicas')];
}

/** @returns {import('./state.js').Page} */
export function overviewPage() {
  return {
    title: 'Models',
    load: loadModels,
    view: ({ models, note }) => [
      heading('Models', state.session?.kubernetes ? 'On Kubernetes' : 'On this machine', models.length > 0 && button('Serve a model', serveDialog, 'primary')),
      note && notice('warn', note),
      models.length ? [totals(models), h('section.card.models', table(headings, models.map(row)))] : firstModel(),
    ],
  };
}

/** @param {Row[]} rows */
function totals(rows) {
  const sum = (/** @type {(row: Row) => number} */ of) => rows.reduce((total, each) => total + of(each), 0);
  const inPhase = (/** @type {string[]} */ ...phases) => sum(({ model }) => Number(phases.includes(model.status?.phase)));
  const troubled = inPhase('Failed', 'Degraded');
  return h('div.tiles',
    tile('Models serving', `${sum(({ model }) => Number(model.status?.readyReplicas > 0 || model.status?.phase === 'Running'))} of ${rows.length}`,
      troubled ? h('span.bad', `${troubled} ${troubled === 1 ? 'needs' : 'need'} attention`) : `${counted(sum(({ model }) => replicaCounts(model)[0]), 'replica')} ready`),
    tile('Requests a second', amount(sum(({ traffic }) => traffic.now.requests)), `${amount(sum(({ traffic }) => traffic.now.errors))} failed or refused`),
    tile('Tokens a second', amount(sum(({ traffic }) => traffic.now.tokens)), 'generated'),
    tile('In flight', whole(sum(({ traffic }) => traffic.running)), `${whole(sum(({ traffic }) => traffic.queued))} queued`));
}

const headings = ['Model', 'State', '#Replicas', '#Requests/s', '#Tokens/s', '#First token', '#Cache hits'];

/** @param {Row} row */
function row({ model, traffic: { now, series } }) {
  const { metadata: { namespace, name }, status = {} } = model;
  const trend = (/** @type {string} */ text, /** @type {Node} */ line) => h('div.trend', line, h('span', text));
  const troubled = ['Failed', 'Degraded'].includes(status.phase);
  const detail = status.download ? `Downloading, ${downloaded(status.download)}` : (troubled || status.phase === 'Pending') && status.message || origin(model);
  return [
    h('div.name', h('a', { href: path`#/models/${namespace}/${name}` }, !state.namespace && namespace !== 'default' && h('span.muted', `${namespace}/`), name),
      h(troubled ? 'small.bad' : 'small', { title: detail }, detail), status.download && bar(status.download.done, status.download.total, 'Download')),
    badge(status.phase),
    replicaCounts(model).join(' / '),
    trend(amount(now.requests), sparkline(series, 'requests', 'one')),
    trend(amount(now.tokens), sparkline(series, 'tokens', 'two')),
    trend(seconds(now.firstToken), sparkline(series, 'firstToken', 'three')),
    trend(percent(now.cacheHitRate), sparkline(series, 'cacheHitRate', 'four', 1)),
  ];
}

function firstModel() {
  const flags = [state.namespace && ` -n ${state.namespace}`, state.session?.kubernetes && ' --context CONTEXT'].filter(Boolean).join('');
  return h('section.card', empty('Serve your first model',
    h('p', 'Name its weights. Recua downloads them, starts an engine and answers on an OpenAI-compatible endpoint.'),
    button('Serve a model', serveDialog, 'primary'),
    h('p.or', 'or, in a terminal'),
    snippet(`recua serve hf://HuggingFaceTB/SmolLM2-135M-Instruct${flags}`)));
}

/** The models that a key may call. @returns {import('./state.js').Page} */
export function catalogPage() {
  return {
    title: 'Models',
    load: async () => (await call('GET', '../v1/models')).data,
    view: (/** @type {{id: string}[]} */ models) => [
      heading('Models', `Those that ${state.session?.user} may call`),
      models.length
        ? [h('section.card', table(['Model', '#'], models.map(({ id }) => [h('b', id), h('a.button.small', { href: path`#/playground/${id}` }, 'Try it')]))),
          connect(gatewayURL(), models[0].id)]
        : card('No models', h('p.none', 'No AccessPolicy grants you a model yet. Ask whoever gave you the key.')),
    ],
  };
}
