/** Importing examples/models loads TF.js, which has to wait until `startEngine` has chosen the copy. */
export function models(): typeof import('../examples/models') {
  return require('../examples/models');
}
