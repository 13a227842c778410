module example.com/cheapest-node

go 1.25

require wasched.io/sdk v0.0.0

// `wasched plugin build` keeps this directory up to date.
replace wasched.io/sdk => ./.wasched/sdk
