const REDRAW_MS = 50;
const BAR_WIDTH = 30;
const TO_LINE_START = '\x1b[1G';
const CLEAR_REST = '\x1b[0K';

/** One line on stderr that is redrawn in place. It draws nothing unless stderr is a terminal. */
export class ProgressBar {
  private readonly start = performance.now();
  private lastDrawn = -Infinity;

  /** @param total The number of steps, or 0 if it is not known. */
  constructor(private readonly total = 0) {}

  show(done: number, detail: string): void {
    const now = performance.now();
    if (now - this.lastDrawn < REDRAW_MS) return;
    this.lastDrawn = now;
    if (done > this.total) {
      draw(`step=${done} ${detail}`);
      return;
    }
    const secondsLeft = (((now - this.start) / done) * (this.total - done)) / 1000;
    const bar = '>'.padStart(Math.ceil((BAR_WIDTH * done) / this.total), '=').padEnd(BAR_WIDTH, '-');
    draw(`eta=${secondsLeft.toFixed(1)} ${bar} ${detail}`);
  }

  clear(): void {
    draw('');
  }
}

function draw(line: string): void {
  const { stderr } = process;
  if (!stderr.isTTY) return;
  // A line that wraps could not be drawn over.
  stderr.write(TO_LINE_START + line.slice(0, (stderr.columns || 80) - 1) + CLEAR_REST);
}
