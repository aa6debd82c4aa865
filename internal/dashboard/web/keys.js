import { h } from './dom.js';
import { span } from './format.js';
import { ago, badge, button, checkbox, dialog, empty, field, heading, input, select, snippet, table } from './parts.js';
import { call, namespaceOrDefault, path } from './state.js';

/** @typedef {{name: string, user: string, groups?: string[], created: string, expires?: string, granted?: boolean}} Key */

const lifetimes = [['90d', '90 days'], ['30d', '30 days'], ['7d', '7 days'], ['365d', '1 year'], ['', 'No end']];

/** @returns {import('./state.js').Page} */
export function keysPage() {
  const namespace = namespaceOrDefault();
  const create = () => button('Create a key', () => createDialog(namespace), 'primary');
  return {
    title: 'Keys',
    load: () => call('GET', path`api/keys/${namespace}`),
    view: (/** @type {Key[]} */ keys) => [
      heading('API keys', `In the namespace ${namespace}`, keys.length > 0 && create()),
      h('section.card', keys.length
        ? table(['Key', 'User', 'Groups', 'State', 'Created', 'Expires', '#'], keys.map((key) => row(namespace, key)))
        : empty('No keys yet', h('p', 'A key says who is calling, so that use can be counted and limited.'), create())),
    ],
  };
}

/** @param {string} namespace @param {Key} key */
function row(namespace, { name, user, groups, created, expires, granted }) {
  const expired = expires && Date.parse(expires) < Date.now();
  const revoke = () => dialog({
    title: `Revoke ${name}?`,
    body: h('p', 'Requests with this key are refused from now on. This cannot be undone.'),
    action: 'Revoke',
    danger: true,
    submit: () => call('DELETE', path`api/keys/${namespace}/${name}`),
  });
  return [h('b', name), user, groups?.join(', ') ?? '–', badge(expired ? 'Expired' : granted === false ? 'No policy' : 'Active'), ago(created),
    !expires ? 'never' : expired ? ago(expires) : `in ${span(expires)}`, button('Revoke', revoke, 'small.risky')];
}

/** @param {string} namespace */
function createDialog(namespace) {
  dialog({
    title: 'Create a key',
    action: 'Create',
    body: [
      h('div.fields', field('Name', input('name', { required: true })), field('User', input('user', { required: true }))),
      h('div.fields', field('Groups', input('groups', { placeholder: 'Separated by commas' })), field('Lifetime', select({ name: 'lifetime' }, lifetimes))),
      checkbox('grant', 'Add a policy that lets this user call every model here'),
    ],
    async submit({ name, user, groups, lifetime, grant }) {
      const form = { name, user, groups: groups.split(',').map((group) => group.trim()).filter(Boolean), lifetime, grant: Boolean(grant) };
      const { key } = await call('POST', path`api/keys/${namespace}`, form);
      dialog({ title: 'Your new key', action: 'Done', body: [h('p', 'Copy it now. Only its hash is stored, so it cannot be shown again.'), snippet(key)] });
    },
  });
}
