/** The bundler's configuration. It runs during the build, and is no part of a component. */

export default {
  // With jco's own target, ES2016, each private field becomes a WeakMap and takes several calls to read.
  transform: { target: "es2022" },
};
