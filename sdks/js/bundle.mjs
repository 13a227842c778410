/** The bundler's configuration. It runs during the build, and is no part of a component. */

export default {
  // With jco's own target, ES2016, each private field becomes a WeakMap and takes several calls to read.
  transform: { target: "es2022" },
  plugins: [
    {
      name: "wasched-contract",
      /**
       * The contract only grows, so source that imports an earlier version of it gets the present one.
       * @param {string} specifier
       */
      resolveId(specifier) {
        if (!specifier.startsWith("wasched:policy/")) return null;
        return { id: specifier.replace(/@1\.0\.0$/, "@1.1.0"), external: true };
      },
    },
  ],
};
