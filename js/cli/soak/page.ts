// The report as one HTML page, with no script and nothing to fetch.

import { MIB, type Reading, type Report } from './protocol';
import { clock, facts, verdict } from './summary';

interface Plot {
  title: string;
  value(point: Partial<Reading>): number | null | undefined;
}

const inMiB = (bytes?: number) => bytes && bytes / MIB;

const PLOTS: Plot[] = [
  { title: 'Resident memory, MiB', value: (point) => inMiB(point.residentBytes) },
  { title: 'Live tensors, MiB', value: (point) => inMiB(point.liveBytes) },
  { title: 'Handles', value: (point) => point.handles },
  { title: 'Latency of the slowest job, ms', value: (point) => point.latencyMs },
  { title: 'Longest event-loop delay, ms', value: (point) => point.loopDelayMs },
];

const FRAME = { left: 56, top: 10, width: 800, height: 130 };
const TICKS = [0, 0.25, 0.5, 0.75, 1];

const STYLE = `
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 880px; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1rem; margin: 1.2rem 0 0 }
.passed { color: #1a8f4a } .failed { color: #d6382f }
th { text-align: left; padding-right: 1.5rem; white-space: nowrap; vertical-align: top }
td, pre { overflow-wrap: anywhere }
pre { white-space: pre-wrap; background: #8882; padding: .8rem }
text { font-size: 12px; fill: currentColor } line { stroke: #8884 }
polyline { fill: none; stroke: #3b7dd8; stroke-width: 1.5; stroke-linejoin: round } circle { fill: #e08a1e }`;

function asText(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** A top for the axis whose quarters are round numbers. */
function axisTop(highest: number): number {
  const unit = 10 ** Math.floor(Math.log10(highest / 4));
  return 4 * unit * Math.ceil(highest / 4 / unit);
}

function draw({ title, value }: Plot, report: Report): string {
  const [samples, rests] = [report.samples, report.rests].map((points) =>
    points.flatMap((point) => {
      const amount = value(point);
      return amount == null ? [] : [{ seconds: point.seconds, amount }];
    }),
  );
  const top = axisTop([...samples, ...rests].reduce((most, { amount }) => Math.max(most, amount), 1));
  const x = (seconds: number) => (FRAME.left + (FRAME.width * seconds) / report.seconds).toFixed(1);
  const y = (amount: number) => (FRAME.top + FRAME.height * (1 - amount / top)).toFixed(1);
  const axes = TICKS.map((share) => {
    const [amount, seconds] = [share * top, share * report.seconds];
    return `<line x1="${x(0)}" x2="${x(report.seconds)}" y1="${y(amount)}" y2="${y(amount)}"/>
<text x="${x(0)}" y="${y(amount)}" dx="-8" dy="4" text-anchor="end">${Number(amount.toPrecision(6))}</text>
<text x="${x(seconds)}" y="${y(0)}" dy="18" text-anchor="middle">${clock(seconds)}</text>`;
  });
  return `<h2>${title}</h2>
<svg viewBox="0 0 880 165" role="img" aria-label="${title}">${axes.join('')}
<polyline points="${samples.map(({ seconds, amount }) => `${x(seconds)},${y(amount)}`).join(' ')}"/>
${rests.map(({ seconds, amount }) => `<circle r="3" cx="${x(seconds)}" cy="${y(amount)}"/>`).join('')}</svg>`;
}

export function renderPage(report: Report): string {
  const { failure, output } = report;
  const rows = facts(report).map(([label, text]) => `<tr><th>${label}</th><td>${asText(text)}</td></tr>`);
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Soak: ${verdict(report)}</title>
<style>${STYLE}</style>
<h1 class="${failure ? 'failed' : 'passed'}">${verdict(report)}</h1>
${failure ? `<pre>${asText(failure.detail)}</pre>` : ''}
<table>${rows.join('\n')}</table>
<p>Lines are sampled each second. Dots are taken at rest, between rounds: leaks are judged on those.</p>
${PLOTS.map((plot) => draw(plot, report)).join('\n')}
${output ? `<h2>Last output</h2><pre>${asText(output)}</pre>` : ''}
</html>
`;
}
