module wasched.io/sdk

go 1.25
