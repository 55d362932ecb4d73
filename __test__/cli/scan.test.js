// What a script relies on. examples/scan.test.js has the table, the copies and the command line.

const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const sharp = require('sharp');
const { SAMPLE_PHOTOS } = require('../../build/examples/files');
const { runNode } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

const small = () => sharp(SAMPLE_PHOTOS[0]).resize(600);
const scan = (...args) => runNode(['dist/cli/main.js', 'scan', ...args]);

function folderOf(t, files) {
  const folder = tempFolder(t);
  for (const [name, contents] of Object.entries(files)) fs.writeFileSync(path.join(folder, name), contents);
  return folder;
}

test('a picture is known by its content, and whatever else might be one is a failure', async (t) => {
  const pixels = await small().raw().toBuffer();
  const raw = { width: 600, height: 800, channels: 3, pageHeight: 400 };
  const jpeg = await small().jpeg().toBuffer();
  const folder = folderOf(t, {
    '.hidden': jpeg,
    'blank-first.gif': await sharp(Buffer.concat([Buffer.alloc(pixels.length, 255), pixels]), { raw })
      .gif({ effort: 1 })
      .toBuffer(),
    'drawing.txt': '<svg/>',
    iphone: '\0\0\0\x10ftypheic\0\0\0\0',
    'notes.txt': 'Nothing to see.',
    'picture.txt': jpeg,
    'unknown.dat': Buffer.from([1, 0, 2]),
  });
  const { status, stdout, stderr } = scan('--json', '--threshold', '0', '--progress', folder);
  const outcomes = stdout
    .trim()
    .split('\n')
    .map((line) => {
      const { file, faces, framesScanned, flagged, error } = JSON.parse(line);
      return [path.basename(file), error?.split(': ').at(-1) ?? [faces.length, framesScanned, flagged]];
    });
  assert.deepEqual(Object.fromEntries(outcomes), {
    '.hidden': [3, 1, true],
    'blank-first.gif': [3, 2, true],
    'drawing.txt': 'SVG',
    iphone: 'HEIC',
    'picture.txt': [3, 1, true],
    'unknown.dat': 'data that starts with [01, 00, 02]',
  });
  assert.equal(status, 1);
  assert.match(stderr, /^1\/7 .*notes\.txt: skipped.*\n3 scanned, 3 flagged, 3 failed, 1 skipped\n$/s);
});

test('the exit status says whether a picture is flagged, with each model', async (t) => {
  // A right-to-left override, which Windows allows in a name too.
  const folder = folderOf(t, { 'a\u202egpj.exe': await small().jpeg().toBuffer() });
  const flagged = scan('--threshold', '0', '--model', 'MobileNetV2Mid', folder);
  assert.equal(flagged.status, 3);
  assert.match(flagged.stdout, /a\\u202egpj\.exe .*, flagged\n$/);
  assert.equal(scan('--threshold', '0.9', '--model', 'InceptionV3', folder).status, 0);
});

test('nothing to scan, and a bad number, are errors', () => {
  for (const [args, explanation] of [
    [[], /Name the files/],
    [['--threshold', '80', '.'], /from 0 to 1/],
    [['--frames', '0', '.'], /whole number/],
  ]) {
    const { status, stderr } = scan(...args);
    assert.equal(status, 2);
    assert.match(stderr, explanation);
  }
});
