import { ceiling } from './chart.js';
import { h } from './dom.js';
import { amount, percent, span, whole } from './format.js';
import { bar, card, empty, heading, segments, table, tile } from './parts.js';
import { call, namespaceOrDefault, path, state } from './state.js';

/** @typedef {{requests: number, inputTokens: number, cachedTokens: number, outputTokens: number}} Totals */
/** @typedef {Totals & {day: string, namespace: string, model: string, user?: string, key?: string}} Use */

const maxRows = 200;
let days = 30;

/** The day in UTC, some days ago. @param {number} back */
const day = (back) => new Date(Date.now() - back * 86_400_000).toISOString().slice(0, 10);

/** @param {Totals[]} [records] @returns {Totals} */
function total(records = []) {
  const sum = (/** @type {keyof Totals} */ field) => records.reduce((so, record) => so + record[field], 0);
  return { requests: sum('requests'), inputTokens: sum('inputTokens'), cachedTokens: sum('cachedTokens'), outputTokens: sum('outputTokens') };
}

const tokens = (/** @type {Totals} */ totals) => totals.inputTokens + totals.outputTokens;

/** @returns {import('./state.js').Page} */
export function usagePage() {
  /** @param {number} value */
  function choose(value) {
    days = value;
    state.refresh();
  }
  return {
    title: 'Usage',
    async load() {
      const namespace = state.session?.manages ? state.namespace : '';
      const [records, quotas] = await Promise.all([
        call('GET', path`../v1/usage?namespace=${namespace}&from=${day(days - 1)}`), call('GET', path`../v1/quotas?namespace=${namespaceOrDefault()}`)]);
      return { records: records.data ?? [], quotas: quotas.data ?? [] };
    },
    view: ({ records, quotas }) => [
      heading('Usage', 'Summed over all gateways, by day in UTC', segments('Period', [[1, 'Today'], [7, '7 days'], [30, '30 days']], days, choose)),
      records.length ? totals(total(records)) : h('section.card', empty('No use in this period', h('p', 'Requests and tokens show here, by user, key and model.'))),
      card('Quotas', table(['Who', 'Policy', 'Limit', '#Used', '#Share', '#Resets'], quotas.map(quotaRow), 'None is being counted. An AccessPolicy sets limits on tokens or requests.'),
        h('span.muted', `In the namespace ${namespaceOrDefault()}`)),
      records.length > 0 && [days > 1 && card('Tokens by day', byDay(records)), card('By caller and model', byCaller(records))],
    ],
  };
}

/** @param {Totals} sum */
const totals = (sum) => h('div.tiles',
  tile('Requests', amount(sum.requests)), tile('Input tokens', amount(sum.inputTokens)), tile('Output tokens', amount(sum.outputTokens)),
  tile('Cached input', percent(sum.inputTokens ? sum.cachedTokens / sum.inputTokens : null)));

/** @param {any} quota */
function quotaRow({ subject, policy, unit, window, limit, used, resets }) {
  const tone = used >= limit ? 'bad' : used >= 0.8 * limit ? 'warn' : 'plain';
  return [h('b', subject?.replace(':', ' ') || 'everyone'), policy, `${whole(limit)} ${unit.replace('Tokens', ' tokens')} in ${window}`,
    whole(used), h('div.trend', bar(used, limit, 'Used', tone), h('span', percent(used / limit))), resets ? `in ${span(resets)}` : '–'];
}

/** @param {Use[]} records */
function byDay(records) {
  const grouped = Map.groupBy(records, (record) => record.day);
  const values = Array.from({ length: days }, (_, i) => tokens(total(grouped.get(day(days - 1 - i)))));
  const top = ceiling(Math.max(...values));
  const bars = values.map((value, i) => `M${i + 0.15},100v${(-100 * value) / top}h0.7V100Z`).join('');
  return h('figure.chart',
    h('div.plot', { role: 'img', 'aria-label': `Tokens by day, at most ${whole(Math.max(...values))}` },
      h('svg', { viewBox: `0 0 ${days} 100`, preserveAspectRatio: 'none' },
        [0, 50, 100].map((y) => h('line.grid', { x1: 0, x2: days, y1: y, y2: y })), h('path.bars.two', { d: bars })),
      h('span.top', amount(top)), h('span.top.zero', '0')),
    h('div.axis', h('span', day(days - 1)), h('span', 'today')));
}

/** @param {Use[]} records */
function byCaller(records) {
  const groups = [...Map.groupBy(records, ({ user, key, namespace, model }) => JSON.stringify([user, key, namespace, model])).values()]
    .map((group) => ({ ...group[0], ...total(group) }))
    .sort((a, b) => tokens(b) - tokens(a));
  const row = (/** @type {Use} */ use) => [h('b', use.user || 'anonymous'), use.key || '–', use.namespace === 'default' ? use.model : `${use.namespace}/${use.model}`,
    whole(use.requests), whole(use.inputTokens), whole(use.cachedTokens), whole(use.outputTokens)];
  return [table(['User', 'Key', 'Model', '#Requests', '#Input', '#Cached', '#Output'], groups.slice(0, maxRows).map(row)),
    groups.length > maxRows && h('p.none', `These are the largest ${maxRows}. recua usage lists all.`)];
}
