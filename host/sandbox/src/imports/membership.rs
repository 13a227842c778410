//! The resource `membership`, through which `assign` answers.

use std::sync::Arc;

use wasched_cluster::{Group, Mark, PodRead, View};
use wasmtime::component::Resource;

use super::bindings::grouper_types::{self, HostMembershipWithStore};
use super::dispatch::host_functions;
use crate::groups::Delay;
use crate::host_state::HostState;
use crate::text::line;

type Out = Resource<grouper_types::Membership>;

host_functions!(
    impl HostMembershipWithStore for Contract {
        fn join(view: &mut View, state: &mut HostState, _out: Out, mark: String, name: String, kind: Option<String>, minimum: u32) -> Result<()> {
            if minimum == 0 {
                return Err("it gave a group a minimum of 0".to_owned().into());
            }
            let value = view.pod_field(&mark)?.ok_or_else(|| format!("the pod lacks the mark {mark:?} of its group"))?;
            let mark = Mark::new(view.pod(PodRead::Namespace).namespace(), &mark, &value)?;
            let group = Group { mark, name: line(&name), kind: kind.as_deref().map(line), minimum, is_evicted_together: false };
            state.membership.group.get_or_insert_with(|| Arc::new(group));
            Ok(())
        }

        fn evict_together(_: &mut View, state: &mut HostState, _out: Out) -> Result<()> {
            state.evicts_together = true;
            Ok(())
        }

        fn hold(_: &mut View, state: &mut HostState, _out: Out, reason: String) -> Result<()> {
            state.membership.delay.get_or_insert_with(|| Delay::Held(line(&reason)));
            Ok(())
        }

        fn refuse(_: &mut View, state: &mut HostState, _out: Out, reason: String) -> Result<()> {
            state.membership.delay.get_or_insert_with(|| Delay::Refused(line(&reason)));
            Ok(())
        }

        #[delivery(Free)]
        fn drop(_: &mut View, _: &mut HostState, _out: Out) -> Result<()> {
            Ok(())
        }
    }
);
