import { h } from './dom.js';
import { clock } from './format.js';
import { state } from './state.js';

/** @typedef {{unix: number} & Record<string, number | undefined>} Sample */
/** @typedef {{field: string, label: string, tone: string}} Line */

// Drawings are 100 by 100, and stretched to their box.
const box = { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' };

/** The sample under the pointer, which all charts of a page show together. @type {number | null} */
let marked = null;

/** A round number that is at least value. @param {number} value */
export function ceiling(value) {
  if (!(value > 0)) return 1;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/**
 * A line with the area below it. It breaks where nothing was measured.
 * @param {(number | undefined)[]} values @param {number} top @param {string} tone
 */
function curve(values, top, tone) {
  /** @type {string[][][]} */
  const runs = [[]];
  values.forEach((value, i) => {
    if (value == null) runs.push([]);
    else runs[runs.length - 1].push([((i * 100) / Math.max(values.length - 1, 1)).toFixed(2), (100 - (value * 100) / top).toFixed(2)]);
  });
  const drawn = runs.filter((run) => run.length);
  return [
    h(`path.area.${tone}`, { d: drawn.map((run) => `M${run[0][0]},100L${run.join('L')}V100Z`).join('') }),
    h(`path.line.${tone}`, { d: drawn.map((run) => `M${run.join('L')}h0`).join('') }),
  ];
}

/** @param {Sample[]} series @param {string} field @param {string} tone @param {number} [top] */
export function sparkline(series, field, tone, top) {
  const values = series.map((sample) => sample[field]);
  const highest = Math.max(0, ...values.map((value) => value ?? 0));
  return h('svg.sparkline', box, highest > 0 ? curve(values, top ?? highest * 1.15, tone) : h('line.grid', { x1: 0, x2: 100, y1: 100, y2: 100 }));
}

/** @param {number | null} index @param {number} count */
function mark(index, count) {
  const next = index == null ? null : Math.min(Math.max(Math.round(index), 0), count - 1);
  if (next === marked) return;
  marked = next;
  state.draw();
}

/** Lets the pointer and the arrow keys pick a sample. @param {number} count */
function picking(count) {
  return {
    tabindex: 0,
    onpointermove(/** @type {any} */ event) {
      const { left, width } = event.currentTarget.getBoundingClientRect();
      mark(((event.clientX - left) / width) * (count - 1), count);
    },
    onkeydown(/** @type {KeyboardEvent} */ event) {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (step) mark((marked ?? count) + step, count);
    },
    onpointerleave: () => mark(null, count),
    onblur: () => mark(null, count),
  };
}

/**
 * @param {string} title
 * @param {{series: Sample[], now: Sample}} traffic
 * @param {Line[]} lines the first is the headline
 * @param {import('./format.js').Format} format
 * @param {number} [top]
 */
export function chart(title, { series, now }, lines, format, top) {
  const highest = Math.max(0, ...lines.flatMap(({ field }) => series.map((sample) => sample[field] ?? 0)));
  const scale = top ?? ceiling(highest);
  const picked = marked == null ? undefined : series[marked];
  const shown = picked ?? now;
  const x = ((marked ?? 0) * 100) / Math.max(series.length - 1, 1);
  const drawn = lines.filter(({ field }, i) => series.some((sample) => (i === 0 ? sample[field] != null : sample[field]))).reverse();
  return h('figure.chart',
    h('figcaption', h('span.label', title), h('span.value', format(shown[lines[0].field])),
      h('span.legend', lines.slice(1).map(({ field, label, tone }) => h(`span.${tone}`, `${label} ${format(shown[field])}`)))),
    h('div.plot', { role: 'img', 'aria-label': `${title}, at most ${format(highest)}`, ...picking(series.length) },
      h('svg', box, [0, 50, 100].map((y) => h('line.grid', { x1: 0, x2: 100, y1: y, y2: y })),
        drawn.map(({ field, tone }) => curve(series.map((sample) => sample[field]), scale, tone)),
        picked && h('line.cursor', { x1: x, x2: x, y1: 0, y2: 100 })),
      drawn.length ? [h('span.top', format(scale)), h('span.top.zero', '0')] : h('span.nothing', 'Not measured')),
    h('div.axis', h('span', series[0] && clock(series[0].unix)), h('span', picked ? clock(picked.unix, true) : 'now')));
}
