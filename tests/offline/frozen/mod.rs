//! What was built or stored with a release still works. See `tests/fixtures/README.md`.

mod contract_1_0;
mod contract_1_1;
mod coverage;
mod recording;
