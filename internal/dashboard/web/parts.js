// The pieces that pages are made of.

import { h } from './dom.js';
import { bytes, span } from './format.js';
import { state } from './state.js';

/** @typedef {import('./dom.js').Child} Child */

const tones = {
  good: ['Running', 'Ready', 'Succeeded', 'Active'],
  busy: ['Pending', 'Creating', 'Updating', 'Downloading', 'Starting', 'Draining', 'Stopping', 'Deleting'],
  warn: ['Degraded', 'Warning', 'No policy'],
  bad: ['Failed', 'Expired'],
};

/** @param {string} [phase] @param {string} [tone] */
export function badge(phase = 'Pending', tone = Object.entries(tones).find(([, phases]) => phases.includes(phase))?.[0]) {
  return h(`span.badge.${tone ?? 'quiet'}`, phase);
}

/** @param {Child} title @param {Child} subtitle @param {...Child} actions */
export const heading = (title, subtitle, ...actions) =>
  h('header.heading', h('div.titles', h('h1', title), h('p.muted', subtitle)), h('div.actions', actions));

/** @param {string} title @param {Child} body @param {...Child} tools */
export const card = (title, body, ...tools) =>
  h('section.card', { 'data-key': title }, h('header', h('h2', title), h('div.actions', tools)), body);

/** @param {'bad' | 'warn' | 'info'} tone @param {Child} title @param {...Child} body */
export const notice = (tone, title, ...body) =>
  h(`div.notice.${tone}`, { role: tone === 'bad' ? 'alert' : 'status', 'data-key': tone }, h('strong', title), body);

/** @param {string} title @param {...Child} body */
export const empty = (title, ...body) => h('div.empty', h('h2', title), body);

/** @param {string} label @param {() => unknown} onclick @param {string} [kind] */
export const button = (label, onclick, kind = 'plain') => h(`button.${kind}`, { type: 'button', onclick, 'data-key': label }, label);

/** @param {string} label @param {Child} value @param {Child} [detail] */
export const tile = (label, value, detail) => h('div.tile', h('span.label', label), h('span.value', value), h('span.detail', detail));

/** @param {string} time */
export const ago = (time) => h('time', { datetime: time, title: new Date(time).toLocaleString() }, `${span(time)} ago`);

/** @param {number} value @param {number} max @param {string} label @param {string} [tone] */
export const bar = (value, max, label, tone = 'plain') => h(`progress.${tone}`, { value: max ? value : null, max: max || null, 'aria-label': label });

/** @param {{done: number, total: number}} download */
export const downloaded = ({ done, total }) => (total ? `${bytes(done)} of ${bytes(total)}` : bytes(done));

/**
 * A table that becomes a list of cards on a phone. A heading that starts with # is of a column of numbers.
 * @param {string[]} headings @param {Child[][]} rows @param {string} [whenEmpty]
 */
export function table(headings, rows, whenEmpty) {
  if (!rows.length) return h('p.none', whenEmpty);
  const columns = headings.map((text) => ({ label: text.replace(/^#/, ''), kind: text.startsWith('#') ? 'number' : 'text' }));
  const row = (/** @type {Child[]} */ cells) =>
    h('tr', cells.map((cell, i) => h(`td.${columns[i].kind}`, { 'data-label': columns[i].label }, cell)));
  return h('div.table', h('table',
    h('thead', h('tr', columns.map(({ label, kind }) => h(`th.${kind}`, { scope: 'col' }, label)))),
    h('tbody', rows.map(row))));
}

/**
 * Buttons of which one is pressed.
 * @template T
 * @param {string} label @param {[T, string][]} options @param {T} chosen @param {(value: T) => void} choose
 */
export const segments = (label, options, chosen, choose) =>
  h('div.segments', { role: 'group', 'aria-label': label }, options.map(([value, text]) =>
    h('button', { type: 'button', 'aria-pressed': String(value === chosen), onclick: () => choose(value) }, text)));

/** @param {import('./dom.js').Attributes} attributes @param {string[][]} options values and labels @param {string} [chosen] */
export const select = (attributes, options, chosen) =>
  h('select', attributes, options.map(([value, label]) => h('option', { value, selected: value === chosen, 'data-key': value }, label ?? value)));

/** Text with a button that copies it. @param {string} text */
export function snippet(text) {
  /** @param {{currentTarget: HTMLElement}} event */
  async function copy({ currentTarget: pressed }) {
    getSelection()?.selectAllChildren(/** @type {Node} */ (pressed.previousSibling));
    // The clipboard is only there on loopback and HTTPS. Elsewhere the text is left selected.
    toast(await navigator.clipboard?.writeText(text).then(() => 'Copied.', () => '') || 'Selected. Copy it with the keyboard.');
  }
  return h('div.snippet', h('pre', { tabindex: 0 }, text), h('button.small', { type: 'button', onclick: copy }, 'Copy'));
}

/** @param {string} text */
export function toast(text) {
  document.querySelector('.toast')?.remove();
  const element = document.body.appendChild(h('div.toast', { role: 'status', popover: 'manual' }, text));
  element.showPopover();
  setTimeout(() => element.remove(), 4000);
}

/** @param {string} label @param {Child} control @param {string} [help] */
export const field = (label, control, help) => h('label.field', h('span', label), control, help && h('small', help));

/** @param {string} name @param {import('./dom.js').Attributes} [attributes] */
export const input = (name, attributes) => h('input', { name, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...attributes });

/** @param {string} name @param {string} label @param {boolean} [checked] */
export const checkbox = (name, label, checked) => h('label.check', h('input', { type: 'checkbox', name, checked }), label);

/**
 * Opens a form above the page. It stays open, with what was typed, when submit fails. Without submit it only informs.
 * @param {{title: string, body: Child, action: string, danger?: boolean, submit?: (values: Record<string, string>) => Promise<unknown>}} options
 */
export function dialog({ title, body, action, danger, submit }) {
  const problem = h('p.problem', { role: 'alert' });
  const confirm = h(`button.${danger ? 'danger' : 'primary'}`, { type: 'submit' }, action);
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit?.(/** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form))));
      element.close();
      state.refresh();
    } catch (error) {
      problem.textContent = /** @type {Error} */ (error).message;
      confirm.disabled = false;
    }
  }
  const form = h('form', { onsubmit }, h('h2', title), body, problem, h('footer', submit && button('Cancel', () => element.close()), confirm));
  /** @type {HTMLDialogElement} */
  const element = document.body.appendChild(h('dialog', { 'aria-label': title, onclose: () => element.remove() }, form));
  element.showModal();
}
