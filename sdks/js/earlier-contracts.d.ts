// Types for source that imports version 1.0 of the contract. The build gives it the present version: see bundle.mjs.

declare module "wasched:policy/cluster@1.0.0" {
  export * from "wasched:policy/cluster@1.1.0";
}

declare module "wasched:policy/context@1.0.0" {
  export * from "wasched:policy/context@1.1.0";
}

declare module "wasched:policy/predicate-types@1.0.0" {
  export * from "wasched:policy/predicate-types@1.1.0";
}

declare module "wasched:policy/reserver-types@1.0.0" {
  export * from "wasched:policy/reserver-types@1.1.0";
}

declare module "wasched:policy/types@1.0.0" {
  export * from "wasched:policy/types@1.1.0";
}
