import type { EngineName } from './engine';
import type { ByEngine, SuiteResult, WorkloadResult } from './measure';
import type { Suite } from './suite';
import { formatTable } from './table';

export function formatSuite(suite: Suite, result: SuiteResult): string {
  const { engines, workloads, geometricMeans, growth } = result;
  const peers = engines.filter((engine) => geometricMeans[engine] !== undefined);
  const figureCells = (cell: (engine: EngineName, key: string, unit: string) => string) =>
    suite.figures.flatMap(({ key, unit }) => engines.map((engine) => cell(engine, key, unit)));
  const ratioCells = (ratios: ByEngine<number>) => peers.map((peer) => formatFactor(ratios[peer]));

  const rows = [
    ['', ...figureCells((engine) => engine), ...peers.map((peer) => `${peer} ÷`)],
    ['', ...figureCells((_engine, _key, unit) => unit), ...peers.map(() => 'tenon')],
    ...workloads.map(({ name, measurements, ratios }) => [
      name,
      ...figureCells((engine, key) => formatFigure(measurements[engine]?.medians[key])),
      ...ratioCells(ratios),
    ]),
    ...growth.map(({ from, to, factors }) => [
      `${to} ÷ ${from}`,
      ...figureCells((engine, key) => formatFactor(factors[engine]?.[key])),
      ...ratioCells({}),
    ]),
  ];
  if (peers.length > 0 && workloads.length > 1) {
    rows.push(['geometric mean', ...figureCells(() => ''), ...ratioCells(geometricMeans)]);
  }
  return [`${suite.name}: ${suite.title}`, formatTable(rows), ...workloads.flatMap(remarksOn)].join('\n');
}

function remarksOn({ name, measurements, errors }: WorkloadResult): string[] {
  const remarks = Object.entries(errors).map(
    ([engine, error]) => `${engine} failed: ${error.split('\n')[0]}`,
  );
  const outcomes = Object.entries(measurements);
  if (new Set(outcomes.map(([, { outcome }]) => outcome)).size > 1) {
    remarks.push(
      `answers differ: ${outcomes.map(([engine, { outcome }]) => `${outcome} on ${engine}`).join(', ')}`,
    );
  }
  return remarks.map((remark) => `* ${name}: ${remark}`);
}

function formatFigure(value?: number): string {
  if (value === undefined) return 'failed';
  return value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0);
}

function formatFactor(factor?: number): string {
  return factor !== undefined && Number.isFinite(factor) ? `${factor.toFixed(2)}×` : '';
}
