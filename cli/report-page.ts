/** The report as one HTML page, which loads nothing and runs no script. */
import escapeHtml from 'escape-html';
import type { Audit } from '../domain/audit/audit.js';
import { oneLine } from '../domain/lib/text.js';
import { DAY } from '../domain/lib/time.js';
import { NOTES, partsOf, summaryOf, titleOf, type Part } from './report-words.js';

const CHART = { width: 1100, height: 300, left: 50, right: 50, top: 12, bottom: 28, ticks: 4 };
/** Okabe and Ito's colours, which most colour-blind readers can tell apart. */
const COLOURS = ['#e69f00', '#56b4e9', '#009e73', '#f0e442', '#0072b2', '#d55e00', '#cc79a7', '#999999'];

const STYLE = `
body { font: 14px/1.45 system-ui, sans-serif; color: #1b1f24; max-width: 1240px; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem } h2 { font-size: 1.1rem; margin-top: 2rem }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .3rem .5rem; border-bottom: 1px solid #d8dee4; white-space: nowrap }
td:last-child { white-space: normal; overflow-wrap: anywhere; min-width: 9rem }
section { overflow-x: auto }
svg text { font-size: 12px; fill: #57606a } .legend span { white-space: nowrap; margin-right: 1rem } .note { color: #57606a }`;

const text = (words: string): string => escapeHtml(oneLine(words, 2000));

/** Stacked steps, with the oldest version at the bottom. */
function chart({ versions, nodesByVersion: points, since, until }: Audit): string {
  const { width, height, left, right, top, bottom, ticks } = CHART;
  const upTo = (count: number): number[] =>
    points.map(({ nodes }) => versions.slice(0, count).reduce((sum, version) => sum + (nodes[version] ?? 0), 0));
  const most = ticks * Math.ceil(Math.max(1, ...upTo(versions.length)) / ticks);
  const x = (index: number): string => (left + ((width - left - right) * index) / (points.length - 1)).toFixed(1);
  const y = (nodes: number): string => (height - bottom - ((height - top - bottom) * nodes) / most).toFixed(1);
  const steps = (count: number): string[] =>
    upTo(count).flatMap((nodes, index) =>
      [index, Math.min(index + 1, points.length - 1)].map((at) => `${x(at)},${y(nodes)}`),
    );
  const colour = (index: number): string => String(COLOURS[index % COLOURS.length]);

  const areas = versions.map(
    (version, index) =>
      `<polygon fill="${colour(index)}" points="${[...steps(index + 1), ...steps(index).reverse()].join(' ')}"><title>${text(version)}</title></polygon>`,
  );
  const isShort = Date.parse(until) - Date.parse(since) < ticks * DAY;
  const axes = Array.from({ length: ticks + 1 }, (_, tick) => {
    const [nodes, index] = [(most * tick) / ticks, Math.round(((points.length - 1) * tick) / ticks)];
    const date = String(points[index]?.time)
      .slice(0, isShort ? 16 : 10)
      .replace('T', ' ');
    return `<line x1="${left}" x2="${width - right}" y1="${y(nodes)}" y2="${y(nodes)}" stroke="#d8dee4"/>
<text x="${left - 8}" y="${y(nodes)}" text-anchor="end" dominant-baseline="middle">${nodes}</text>
<text x="${x(index)}" y="${height - 8}" text-anchor="middle">${date}</text>`;
  });
  const legend = versions.map(
    (version, index) =>
      `<span><svg width="11" height="11"><rect width="11" height="11" fill="${colour(index)}"/></svg> ${text(version)}</span>`,
  );
  return `<h2>Nodes by version</h2>
<svg viewBox="0 0 ${width} ${height}" role="img" aria-label="Nodes by version over time">${[...axes, ...areas].join('\n')}</svg>
<p class="legend">${legend.join(' ')}</p>`;
}

function section({ title, header, rows, none }: Part): string {
  const row = (tag: string, cells: string[]): string =>
    `<tr>${cells.map((cell) => `<${tag}>${text(cell)}</${tag}>`).join('')}</tr>`;
  const table = `<table><thead>${row('th', header)}</thead><tbody>\n${rows.map((cells) => row('td', cells)).join('\n')}\n</tbody></table>`;
  return `<section><h2>${title}</h2>\n${rows.length > 0 ? table : `<p>${none}</p>`}</section>`;
}

export const reportPage = (audit: Audit, clusterName: string): string => `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>${text(titleOf(audit, clusterName))}</title>
<style>${STYLE}</style>
</head>
<body>
<h1>${text(titleOf(audit, clusterName))}</h1>
<p>${summaryOf(audit)}</p>
<p class="note">${NOTES}</p>
${chart(audit)}
${partsOf(audit).map(section).join('\n')}
</body>
</html>`;
