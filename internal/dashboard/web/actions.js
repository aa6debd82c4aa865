// The forms that change Models.

import { h } from './dom.js';
import { shellWords } from './format.js';
import { checkbox, dialog, field, input, select, toast } from './parts.js';
import { call, namespaceOrDefault, path, state } from './state.js';

const engines = [['', 'Automatic'], ['vllm', 'vLLM'], ['sglang', 'SGLang'], ['llamacpp', 'llama.cpp'], ['transformers', 'Transformers'], ['sim', 'Simulated']];

/** @param {string} name @param {number} value @param {number} [min] */
const count = (name, value, min = 0) => input(name, { type: 'number', min, max: 4096, value, required: true });

export function serveDialog() {
  dialog({
    title: 'Serve a model',
    action: 'Serve',
    body: [
      field('Source', input('source', { placeholder: 'hf://org/repo' }), 'hf://, s3://, oci://, https://, pvc:// or file://. The simulated engine needs none.'),
      h('div.fields', field('Name', input('name', { placeholder: 'From the source' })), field('Namespace', input('namespace', { value: namespaceOrDefault(), required: true }))),
      h('div.fields', field('Engine', select({ name: 'engine' }, engines)), field('Replicas', count('replicas', 1, 1)), field('GPUs each', count('gpus', 0))),
      field('Engine arguments', input('args', { placeholder: 'Such as --max-model-len 8192' })),
      checkbox('idle', 'Follow demand, down to no replica while unused'),
    ],
    async submit({ namespace, name, source, engine, replicas, gpus, args, idle }) {
      const form = { name, source, engine, replicas: Number(replicas), gpus: Number(gpus), args: shellWords(args), idle: Boolean(idle) };
      const { metadata } = await call('POST', path`api/models/${namespace.trim()}`, form);
      location.hash = path`#/models/${metadata.namespace}/${metadata.name}`;
    },
  });
}

/** @param {any} model @param {string} type @param {object} [payload] */
const operate = ({ metadata }, type, payload) => call('POST', path`api/operations/${metadata.namespace}`, { model: metadata.name, type, ...payload });

/** Runs an action that needs no question. @param {Promise<unknown>} action */
const atOnce = (action) => action.then(state.refresh, (error) => toast(error.message));

/** @param {any} model */
export const start = (model) => atOnce(operate(model, 'Start'));

/** @param {any} operation */
export const cancel = ({ metadata }) => atOnce(call('POST', path`api/operations/${metadata.namespace}/${metadata.name}/cancel`));

/** @param {any} model @param {string} type @param {string} effect @param {object} [payload] */
const confirmed = (model, type, effect, payload) =>
  dialog({ title: `${type} ${model.metadata.name}?`, body: h('p', effect), action: type, submit: () => operate(model, type, payload) });

/** @param {any} model */
export const restart = (model) => confirmed(model, 'Restart', 'Every replica is replaced in turn, and running requests finish.');

/** @param {any} model */
export const stop = (model) =>
  confirmed(model, 'Stop', 'Running requests finish, and new ones get a 503. The spec, claims and keys are kept, and operations under way end.', { force: true });

/** @param {any} model */
export const promote = (model) => confirmed(model, 'Promote', 'The canary revision replaces all other replicas and gets every request.');

/** @param {any} model */
export function scaleDialog(model) {
  const { autoscaling, replicas, prefill } = model.spec;
  const least = autoscaling?.min ?? 1;
  const fixed = [field(prefill ? 'Decode replicas' : 'Replicas', count('replicas', replicas ?? 1), 'Replicas that are removed finish their requests first.')];
  const bounds = [h('p', 'Demand sets the number of replicas, within these bounds.'),
    h('div.fields', field('Fewest', count('min', least)), field('Most', count('max', autoscaling?.max ?? Math.max(least, 1), 1)))];
  dialog({
    title: `Scale ${model.metadata.name}`,
    action: 'Scale',
    body: autoscaling ? bounds : fixed,
    submit: (values) => operate(model, 'Scale', { scale: Object.fromEntries(Object.entries(values).map(([name, value]) => [name, Number(value)])) }),
  });
}

/** @param {any} model @param {any[]} revisions those that it can go back to, newest first */
export function rollbackDialog(model, revisions) {
  const options = revisions.map(({ spec }) => [String(spec.number), `Revision ${spec.number}: ${spec.change || spec.hash}`]);
  dialog({
    title: `Roll back ${model.metadata.name}`,
    action: 'Roll back',
    body: field('To', select({ name: 'to' }, options), 'Replicas are replaced in turn, and operations under way end.'),
    submit: ({ to }) => operate(model, 'Rollback', { rollback: { to: Number(to) }, force: true }),
  });
}

/** @type {Record<string, string>} */
const deletionEffects = {
  Delete: 'Its replicas finish their requests and stop, and its claims are removed. Cached weights stay.',
  Halt: 'Its replicas finish their requests and stop. Its claims stay, for a later Model of this name.',
  WipeOut: 'Its replicas stop, and its claims and the cached weights that no other Model uses are removed.',
  DoNotTerminate: 'Its termination policy is DoNotTerminate, so this will be refused.',
};

/** @param {any} model */
export function deleteDialog({ metadata: { namespace, name }, spec }) {
  dialog({
    title: `Delete ${name}?`,
    action: 'Delete',
    danger: true,
    body: h('p', deletionEffects[spec.terminationPolicy ?? 'Delete']),
    async submit() {
      await call('DELETE', path`api/models/${namespace}/${name}`);
      location.hash = '#/';
    },
  });
}
