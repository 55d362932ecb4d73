/** Repeatable random choices, from a linear congruential generator's high bits. */
function seededRandom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const next = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
  const below = (limit) => Math.floor(next() * limit);
  return { next, below, pick: (options) => options[below(options.length)] };
}

module.exports = { seededRandom };
