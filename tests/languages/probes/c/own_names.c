// A policy for contract 1.0 may use, for its own ends, names that the SDK's further headers declare.

#include "wasched.h"

typedef int ws_part;

int policy_describe(int number);
int policy_derive(int number);
int policy_assign_group(int number);
int ws_check(ws_part number);

int policy_about = 1;
int policy_describe(int number) { return number + policy_about; }
int policy_derive(int number) { return policy_describe(number); }
int policy_assign_group(int number) { return policy_derive(number); }
int ws_check(ws_part number) { return policy_assign_group(number); }
