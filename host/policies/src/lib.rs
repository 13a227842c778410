//! Policy objects, and the sources that their components come from.
