const VERSIONS = require('./versions.json');

/** The `dependencies` entries for the named packages. */
const pinned = (...names) => Object.fromEntries(names.map((name) => [name, VERSIONS[name]]));

module.exports = { pinned };
