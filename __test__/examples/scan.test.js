const assert = require('node:assert/strict');
const fs = require('node:fs');
const path = require('node:path');
const { test } = require('node:test');
const sharp = require('sharp');
const { SAMPLE_PHOTOS } = require('../../build/examples/files');
const { runNode } = require('../support/run_node');
const { tempFolder } = require('../support/temp_folder');

const [THREE_FACES] = SAMPLE_PHOTOS;

/** As `npm start -- ...args` typed in `folder`. */
const scan = (folder, ...args) => runNode(['build/examples/scan/main.js', ...args], { INIT_CWD: folder });
const parseLines = (text) =>
  text
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

test('with no arguments, it prints a table of the samples', (t) => {
  const { status, stdout, stderr } = scan(tempFolder(t));
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' });
  const [heading, ...rows] = stdout
    .trim()
    .split('\n')
    .map((line) => line.split(/ {2,}/));
  assert.deepEqual(heading, ['Photo', 'Size', 'Faces', 'NSFW', 'Content']);
  assert.deepEqual(
    rows.map(([name]) => name),
    SAMPLE_PHOTOS.map((file) => path.basename(file)),
  );
  assert.deepEqual(rows[0].slice(1, 3), ['1920×1280', '3']);
});

test('each unreadable file gets one line, and the scan goes on', (t) => {
  const folder = tempFolder(t);
  fs.writeFileSync(path.join(folder, 'page.jpg'), '<!doctype html><html></html>');
  fs.writeFileSync(path.join(folder, 'cut.jpg'), fs.readFileSync(THREE_FACES).subarray(0, 20_000));
  fs.copyFileSync(THREE_FACES, path.join(folder, 'good.jpg'));
  const { status, stdout, stderr } = scan(folder, 'page.jpg', 'cut.jpg', 'gone.jpg', 'good.jpg');
  assert.equal(status, 1);
  assert.match(stderr, /^page\.jpg: .+\ncut\.jpg: .+\ngone\.jpg: no such file or directory\n$/);
  assert.match(stdout, /\ngood\.jpg +1920×1280 +3 /);
});

test('folders are searched for photos of every kind, and reported as JSON Lines', async (t) => {
  const folder = tempFolder(t);
  const file = (name) => path.join(folder, 'my photos', name);
  const small = () => sharp(THREE_FACES).resize(600);
  fs.mkdirSync(file('trip'), { recursive: true });
  await small().gif().toFile(file('2.gif'));
  await small().greyscale().ensureAlpha().toFile(file('10.PNG'));
  await small().rotate(270).withMetadata({ orientation: 6 }).toFile(file('trip/sideways.jpg'));
  for (const name of ['empty.jpg', 'notes.txt', '._2.gif']) fs.writeFileSync(file(name), '');
  fs.symlinkSync(file(''), file('trip/loop'), 'junction');

  const lines = parseLines(scan(folder, '--json', 'my photos').stdout);
  assert.deepEqual(
    lines.map((line) => line.file),
    ['2.gif', '10.PNG', 'empty.jpg', 'trip/sideways.jpg'].map(file),
  );
  const [failure] = lines.splice(2, 1);
  assert.equal(failure.code, 'ERR_TENON_IMAGE_FORMAT');
  for (const { width, height, faces, nsfw, classes } of lines) {
    assert.deepEqual([width, height, faces.length, classes.length], [600, 400, 3, 5]);
    assert.ok(nsfw >= 0 && nsfw < 0.5);
  }
});

test('--annotate boxes the faces, and writes over no photo', async (t) => {
  const folder = tempFolder(t);
  for (const name of ['a.jpg', 'a.faces.jpg']) fs.copyFileSync(THREE_FACES, path.join(folder, name));
  const [{ annotated, faces }] = parseLines(
    scan(folder, '--json', '--annotate', '.', 'a.jpg', 'a.faces.jpg').stdout,
  );
  assert.equal(annotated, path.join(folder, 'a-2.faces.jpg'));
  assert.deepEqual(fs.readFileSync(path.join(folder, 'a.faces.jpg')), fs.readFileSync(THREE_FACES));

  const { data, info } = await sharp(annotated).raw().toBuffer({ resolveWithObject: true });
  const isGreen = (x, y) => {
    const [red, green] = data.subarray(3 * (Math.round(y) * info.width + Math.round(x)));
    return green - red > 150;
  };
  assert.equal(faces.length, 3);
  for (const { x, y, width, height } of faces) {
    assert.ok(isGreen(x + 2, y + height / 2) && isGreen(x + width / 2, y + height - 3));
    assert.ok(!isGreen(x + width / 2, y + height / 2));
  }
});

test('a wrong command line is explained', (t) => {
  const folder = tempFolder(t);
  for (const [args, explanation] of [
    [['--jsno'], /--jsno[\s\S]*Usage/],
    [['--model', 'VGG'], /no model 'VGG'/],
    [['.'], /no photos in \./],
  ]) {
    const { status, stderr } = scan(folder, ...args);
    assert.equal(status, 2);
    assert.match(stderr, explanation);
  }
});
