// Signs in, picks the page from the address, and keeps it up to date.

import { h, render } from './dom.js';
import { keysPage } from './keys.js';
import { modelPage } from './model.js';
import { catalogPage, overviewPage } from './overview.js';
import { dialog, empty, field, input, notice, select, snippet } from './parts.js';
import { playgroundPage } from './playground.js';
import { call, credential, state } from './state.js';
import { usagePage } from './usage.js';

const refreshEvery = 2000;
const root = /** @type {HTMLElement} */ (document.getElementById('app'));

/** The open page, with its latest data and the error of its latest load. */
let current = { page: /** @type {import('./state.js').Page | null} */ (null), data: undefined, error: /** @type {any} */ (null), loads: 0 };
let signInProblem = '';
let timer = 0;

const route = () => location.hash.split('/').slice(1).map((part) => new URLSearchParams(`v=${part.replaceAll('+', '%2B')}`).get('v') ?? '');

/** @param {import('./state.js').Session} session */
function pageFor({ manages }) {
  const [section, ...rest] = route();
  if (section === 'playground') return playgroundPage(rest.join('/'));
  if (section === 'usage') return usagePage();
  if (!manages) return catalogPage();
  if (section === 'keys') return keysPage();
  return section === 'models' && rest[1] ? modelPage(rest[0], rest[1], rest[2] ?? '') : overviewPage();
}

function open() {
  current.page?.leave?.();
  current = { page: state.session && pageFor(state.session), data: undefined, error: null, loads: 0 };
  document.title = `${current.page?.title ?? 'Sign in'} · Recua`;
  // A quick load replaces the old page at once, with no empty one in between.
  setTimeout(state.draw, current.page ? 200 : 0);
  state.refresh();
}

state.refresh = async () => {
  clearTimeout(timer);
  const view = current;
  if (!view.page) return;
  const load = ++view.loads;
  const result = await view.page.load().then((data) => ({ data, error: null }), (error) => ({ data: error.status === 404 ? undefined : view.data, error }));
  if (view !== current || load !== view.loads) return;
  if (result.error?.status === 401) return state.signOut('Your credential is no longer valid. Sign in again.');
  Object.assign(view, result);
  if (!document.hidden) timer = setTimeout(state.refresh, refreshEvery);
  state.draw();
};

state.draw = () => render(root, state.session ? [topBar(state.session), h('main', { 'data-key': current.page?.title }, content())] : signInView());

state.signOut = (reason = '') => {
  sessionStorage.clear();
  [state.session, signInProblem] = [null, reason];
  open();
};

function content() {
  const { page, data, error } = current;
  if (data !== undefined) return [error && notice('warn', 'This page is not up to date.', h('p', error.message, ' Trying again.')), page?.view(data)];
  if (!error) return h('p.none', 'Loading…');
  const title = { 403: 'You may not see this', 404: 'This does not exist' }[/** @type {403} */ (error.status)] ?? 'This page cannot be shown';
  return h('section.card', empty(title, h('p', error.message), h('a.button', { href: '#/' }, 'Back to the models')));
}

/** @param {import('./state.js').Session} session */
function topBar(session) {
  const section = route()[0] === 'models' ? '' : route()[0] ?? '';
  const links = [['', 'Models'], ['playground', 'Playground'], ...(session.manages ? [['keys', 'Keys']] : []), ['usage', 'Usage']];
  return h('header.bar',
    h('a.brand', { href: '#/', 'aria-label': 'Recua' }, h('img', { src: 'logo.svg', alt: '' }), h('span', 'Recua')),
    h('nav', { 'aria-label': 'Pages' }, links.map(([to, label]) => h('a', { href: `#/${to}`, 'aria-current': to === section && 'page' }, label))),
    h('div.account', session.manages && namespacePicker(session),
      h('button.icon', { type: 'button', onclick: switchTheme, title: 'Light or dark', 'aria-label': 'Switch between light and dark' }),
      h('button.quiet', { type: 'button', onclick: () => state.signOut(), title: `${session.user}, Recua ${session.version}` }, 'Sign out')));
}

/** @param {import('./state.js').Session} session */
function namespacePicker(session) {
  /** @param {string} namespace */
  async function choose(namespace) {
    sessionStorage.setItem('namespace', (state.namespace = namespace));
    if (route()[0] === 'models') location.hash = '#/';
    else open();
  }
  /** @param {{target: HTMLSelectElement}} event */
  function onchange({ target }) {
    if (target.value !== '?') return choose(target.value);
    target.value = state.namespace;
    const name = input('namespace', { required: true, pattern: '[a-z0-9]([\\-a-z0-9]*[a-z0-9])?', maxlength: 63 });
    dialog({ title: 'Go to a namespace', body: field('Namespace', name), action: 'Go', submit: ({ namespace }) => choose(namespace) });
  }
  if (state.namespace) state.knownNamespaces.add(state.namespace);
  const options = [...(session.namespace ? [] : [['', 'All namespaces']]), ...[...state.knownNamespaces].sort().map((name) => [name]), ['?', 'Another…']];
  return select({ 'aria-label': 'Namespace', 'data-key': state.namespace, onchange }, options, state.namespace);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  localStorage.setItem('theme', (dataset.theme = dark ? 'light' : 'dark'));
}

function signInView() {
  /** @param {any} event */
  function onsubmit(event) {
    event.preventDefault();
    signIn(async () => event.target.elements.credential.value.replace(/[^!-~]/g, ''));
  }
  return h('main.sign-in', h('form.card', { onsubmit },
    h('img', { src: 'logo.svg', alt: '' }), h('h1', 'Sign in to Recua'),
    h('p.muted', 'This command opens it, signed in as you:'), snippet('recua dashboard'),
    h('p.or', 'or'),
    field('API key or Kubernetes token', input('credential', { type: 'password', required: true }), 'A key shows its own models, its usage and the playground.'),
    h('p.problem', { role: 'alert' }, signInProblem),
    h('button.primary', { type: 'submit' }, 'Sign in')));
}

/** @param {() => Promise<string>} obtain gives the credential */
async function signIn(obtain) {
  try {
    credential.set(await obtain());
    state.session = credential.get() ? await call('GET', 'api/session') : null;
    state.namespace = sessionStorage.getItem('namespace') ?? state.session?.namespace ?? '';
    signInProblem = '';
  } catch (error) {
    [state.session, signInProblem] = [null, /** @type {Error} */ (error).message];
  }
  open();
}

/** Signs in with the ticket in the address, if there is one. */
function redeemTicket() {
  const [, ticket, namespace] = location.hash.match(/^#ticket=(\w+)(?:\/([\w-]+))?$/) ?? [];
  if (!ticket) return false;
  if (namespace) sessionStorage.setItem('namespace', namespace);
  history.replaceState(null, '', '#/');
  signIn(async () => (await call('POST', 'api/sign-in', { ticket })).credential);
  return true;
}

document.documentElement.dataset.theme = localStorage.getItem('theme') ?? '';
addEventListener('hashchange', () => redeemTicket() || open());
document.addEventListener('visibilitychange', () => document.hidden || state.refresh());
if (!redeemTicket()) signIn(async () => credential.get());
