const assert = require('node:assert/strict');

/** The largest difference between the numbers of two nested results, which must be alike in all else. */
function largestError(actual, expected, where = 'result') {
  if (typeof expected === 'number') {
    assert(
      Number.isFinite(actual) && Number.isFinite(expected),
      `${where} is ${actual}, against ${expected}`,
    );
    return Math.abs(actual - expected);
  }
  if (typeof expected !== 'object' || expected === null) {
    assert.equal(actual, expected, `${where} is ${actual}, against ${expected}`);
    return 0;
  }
  const keys = Object.keys(expected);
  assert.equal(Object.keys(actual).length, keys.length, `${where} has another size`);
  return keys.reduce(
    (most, key) => Math.max(most, largestError(actual[key], expected[key], `${where}.${key}`)),
    0,
  );
}

/** Asserts the project's tolerance, and notes the measured error in the output of the test `t`. */
function assertMatches(t, actual, expected) {
  assert(Object.keys(expected).length > 0, 'the reference found nothing');
  const error = largestError(actual, expected);
  t.diagnostic(`largest error: ${error.toExponential(1)}`);
  assert(error <= 1e-3, `the largest error is ${error}`);
}

module.exports = { assertMatches, largestError };
