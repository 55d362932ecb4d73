/** Lays out rows in aligned columns. Those for which `isText` holds are flush left, the others flush right. */
export function formatTable(rows: string[][], isText = (column: number) => column === 0): string {
  const widths = rows[0].map((_, column) =>
    rows.reduce((widest, row) => Math.max(widest, row[column].length), 0),
  );
  const pad = (cell: string, column: number) =>
    isText(column) ? cell.padEnd(widths[column]) : cell.padStart(widths[column]);
  return rows.map((row) => row.map(pad).join('  ').trimEnd()).join('\n');
}
