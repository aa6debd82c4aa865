import { cancel, deleteDialog, promote, restart, rollbackDialog, scaleDialog, start, stop } from './actions.js';
import { chart } from './chart.js';
import { connect } from './connect.js';
import { h } from './dom.js';
import { amount, percent, seconds, uncoloured, whole } from './format.js';
import { origin, replicaCounts } from './overview.js';
import { ago, badge, bar, button, card, downloaded, heading, notice, segments, select, table } from './parts.js';
import { call, gatewayURL, path, state } from './state.js';

/** @typedef {{model: any, traffic: any, replicas: any[], operations: any[], revisions: any[], note?: string, lines?: Line[], logError?: string}} Data */
/** @typedef {{from: string, text: string}} Line */

let chartWindow = '15m';

/** @param {string} namespace @param {string} name @param {string} tab @returns {import('./state.js').Page} */
export function modelPage(namespace, name, tab) {
  const logFilter = { replica: '', previous: false };
  const base = path`#/models/${namespace}/${name}`;
  const loadLogs = () => call('GET', path`api/logs/${namespace}/${name}?replica=${logFilter.replica}&previous=${logFilter.previous}`)
    .then((lines) => ({ lines }), (error) => ({ logError: error.message }));
  return {
    title: name,
    async load() {
      const [data, logs] = await Promise.all([call('GET', path`api/models/${namespace}/${name}?window=${chartWindow}`), tab === 'logs' && loadLogs()]);
      data.model.status ??= {};
      return { ...data, ...logs };
    },
    view: (/** @type {Data} */ data) => [
      heading([name, badge(data.model.status.phase)], [namespace !== 'default' && `${namespace} · `, origin(data.model)], actions(data)),
      h('div.notices', failure(data), underWay(data), data.note && notice('warn', data.note)),
      h('nav.tabs', { 'aria-label': 'Parts of this model' }, [['', 'Overview'], ['activity', 'Activity'], ['logs', 'Logs']].map(([to, label]) =>
        h('a', { href: `${base}/${to}`, 'aria-current': to === tab && 'page' }, label))),
      tab === 'logs' ? logsTab(data, logFilter) : tab === 'activity' ? activityTab(data) : overviewTab(data),
    ],
  };
}

/** @param {Data} data */
function actions({ model, revisions }) {
  const { metadata, spec, status } = model;
  const earlier = revisions.filter((revision) => revision.spec.hash !== status.revision);
  const answers = status.conditions?.some((/** @type {any} */ c) => c.type === 'Ready' && c.status === 'True');
  const runs = !spec.external && !spec.stopped;
  return [
    spec.stopped && button('Start', () => start(model), 'primary'),
    answers && h('a.button.primary', { href: path`#/playground/${metadata.namespace}/${metadata.name}` }, 'Chat'),
    runs && button('Scale', () => scaleDialog(model)),
    runs && button('Restart', () => restart(model)),
    earlier.length > 0 && button('Roll back', () => rollbackDialog(model, earlier)),
    !spec.stopped && button('Stop', () => stop(model)),
    button('Delete', () => deleteDialog(model), 'risky'),
  ];
}

/** @param {Data} data */
function failure({ model: { status } }) {
  const refused = status.conditions?.find((/** @type {any} */ c) => c.status === 'False' && (c.type === 'Accepted' || c.reason === 'RolloutFailed'));
  if (!refused && !['Failed', 'Degraded'].includes(status.phase)) return null;
  const log = status.lastFailure?.log;
  const title = !status.readyReplicas ? 'This model is not serving' : refused ? 'The change failed, and the earlier revision goes on serving' : 'Some replicas are not serving';
  return notice('bad', title, h('p', status.message || refused?.message), log && h('pre', { tabindex: 0 }, uncoloured(log.join('\n'))));
}

/** @param {any} operation */
const ended = ({ status }) => ['Succeeded', 'Failed', 'Cancelled'].includes(status?.phase);

/** The download, operation, canary or rollout that is going on. @param {Data} data */
function underWay({ model, operations }) {
  const { status } = model;
  const operation = operations.findLast((each) => !ended(each));
  const cancelButton = operation && button('Cancel', () => cancel(operation), 'small');
  if (status.download) {
    return notice('info', 'Downloading weights', h('p', downloaded(status.download)), cancelButton, bar(status.download.done, status.download.total, 'Download'));
  }
  if (operation) {
    const [done, all] = (operation.status?.progress ?? '0/0').split('/').map(Number);
    return notice('info', `${operation.spec.type} ${operation.status?.progress ?? ''}`, h('p', operation.status?.waitingFor), cancelButton, bar(done, all, 'Operation'));
  }
  if (status.serving?.canary) {
    return notice('info', 'Canary', h('p', `${status.serving.canary.percent}% of requests go to revision ${status.serving.canary.revision}.`), button('Promote', () => promote(model), 'small'));
  }
  if (['Pending', 'Creating', 'Updating', 'Stopping', 'Deleting'].includes(status.phase ?? 'Pending')) {
    return notice('info', status.phase ?? 'Pending', h('p', status.message), bar(status.updatedReplicas, status.updatedReplicas && status.desiredReplicas, 'Rollout'));
  }
  const [latest] = operations;
  const justFailed = latest?.status?.phase === 'Failed' && Date.now() - Date.parse(latest.status.endedAt) < 120_000;
  return justFailed && notice('warn', `${latest.spec.type} failed`, h('p', latest.status.message));
}

/** @param {Data} data */
function overviewTab({ model, traffic, replicas }) {
  const range = segments('Time range', [['5m', '5 min'], ['15m', '15 min'], ['1h', '1 hour']], chartWindow, (value) => {
    chartWindow = value;
    state.refresh();
  });
  const [ready, wanted] = replicaCounts(model);
  return [
    card('Traffic', charts(traffic), h('span.muted', `${whole(traffic.running)} running, ${whole(traffic.queued)} queued`), range),
    !model.spec.external && card('Replicas', table(['Replica', 'Role', 'State', 'Node', '#Requests', '#KV cache', '#Restarts', '#Created'],
      replicas.map((replica) => replicaRow(replica, traffic.replicas ?? [])), model.status.phase === 'Idle' ? 'None. The next request starts one.' : 'None.'),
    h('span.muted', `${ready} of ${wanted} ready`)),
    connect(model.status.url || gatewayURL(), model.status.serving?.name ?? model.metadata.name),
  ];
}

/** @param {{series: import('./chart.js').Sample[], now: import('./chart.js').Sample}} traffic */
function charts(traffic) {
  if (!traffic.now.requests && !traffic.series.some(({ requests }) => requests)) return h('p.none', 'No request has ended in this time.');
  const line = (/** @type {string} */ field, /** @type {string} */ tone, label = '') => ({ field, tone, label });
  return h('div.charts',
    chart('Requests a second', traffic, [line('requests', 'one'), line('errors', 'bad', 'failed or refused')], amount),
    chart('Tokens a second', traffic, [line('tokens', 'two')], amount),
    chart('Cache hit rate', traffic, [line('cacheHitRate', 'four')], percent, 1),
    chart('First token, median', traffic, [line('firstToken', 'three'), line('firstToken95', 'faint', 'p95')], seconds),
    chart('Time between tokens', traffic, [line('interToken', 'three')], seconds),
    chart('Time in the queue', traffic, [line('queueTime', 'three')], seconds));
}

/** @param {any} replica @param {any[]} loads */
function replicaRow({ metadata, spec, status = {} }, loads) {
  const load = loads.find(({ name }) => name === metadata.name);
  const members = status.members ?? [];
  const detail = status.phase !== 'Ready' && status.message || `revision ${spec.revision}`;
  return [
    h('div.name', h('b', metadata.name), h('small', { title: detail }, detail)),
    spec.role,
    badge(metadata.deletionTimestamp ? 'Draining' : status.phase),
    [members[0]?.node ?? '–', members.length > 1 && ` and ${members.length - 1} more`],
    whole(load?.running ?? 0),
    h('div.trend', bar(load?.kvUsage ?? 0, 1, 'KV cache in use'), h('span', percent(load?.kvUsage ?? 0))),
    whole(status.restarts ?? 0),
    ago(metadata.creationTimestamp),
  ];
}

/** @param {Data} data */
function activityTab({ model, operations, revisions }) {
  const operationRow = (/** @type {any} */ operation) => {
    const { metadata, spec, status = {} } = operation;
    return [h('div.name', h('b', spec.type), h('small', metadata.name)), badge(status.phase, status.phase === 'Running' ? 'busy' : undefined), status.progress,
      [status.waitingFor || status.message, !ended(operation) && [' ', button('Cancel', () => cancel(operation), 'small')]], ago(metadata.creationTimestamp)];
  };
  const revisionRow = (/** @type {any} */ { metadata, spec }) =>
    [[h('b', spec.number), ' ', spec.hash === model.status.revision && badge('Current', 'good')], h('code', spec.hash), spec.change, ago(metadata.creationTimestamp)];
  const eventRow = (/** @type {any} */ event) => [badge(event.reason, event.type === 'Warning' ? 'warn' : 'quiet'), event.message, ago(event.time)];
  return [
    card('Operations', table(['Operation', 'State', 'Progress', 'Detail', '#Created'], operations.map(operationRow), 'None yet. Scaling, restarts and other changes show here.')),
    card('Events', table(['Event', 'Message', '#Time'], (model.status.events ?? []).toReversed().map(eventRow), 'None yet.')),
    card('Revisions', table(['Revision', 'Hash', 'Change', '#Created'], revisions.map(revisionRow), 'None yet.')),
  ];
}

/** @param {Data} data @param {{replica: string, previous: boolean}} filter */
function logsTab({ replicas, lines = [], logError }, filter) {
  const change = (/** @type {object} */ values) => {
    Object.assign(filter, values);
    state.refresh();
  };
  const names = new Set([...replicas.map(({ metadata }) => metadata.name), filter.replica].filter(Boolean));
  const several = lines.some(({ from }) => from !== lines[0].from);
  const text = lines.map(({ from, text }) => h('div', several && h('span.from', from, ' '), uncoloured(text) || ' '));
  return card('Engine output',
    lines.length ? h('div.log', { tabindex: 0, role: 'log', 'aria-live': 'off' }, h('pre', text)) : h('p.none', logError ?? 'There is no such log.'),
    select({ 'aria-label': 'Replica', onchange: (event) => change({ replica: event.target.value }) }, [['', 'All replicas'], ...[...names].map((name) => [name])], filter.replica),
    segments('Run', [[false, 'Present run'], [true, 'Previous run']], filter.previous, (previous) => change({ previous })));
}
