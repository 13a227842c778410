//! The faults that other tests inject really happen: otherwise those tests would pass for nothing.

use crate::support::*;

#[test]
fn the_proxy_disturbs_what_it_is_told_to_and_outlasts_a_restart() {
    let Some(mut plane) = Plane::start() else { return };
    let (proxy, _) = plane.proxy();
    let through = proxy.lead(&plane.api);

    let _busy = proxy.inject("POST", "/nodes", 1, Fault::Refuse(429));
    let _late = proxy.inject("POST", "/nodes", 1, Fault::ForwardThenAnswer(504));
    assert_eq!(through.try_create(&node("refused", 1)).unwrap_err().code, 429);
    assert_eq!(through.try_create(&node("committed", 1)).unwrap_err().code, 504);
    assert!(through.try_get("Node", "refused").is_none() && through.try_get("Node", "committed").is_some());

    std::thread::scope(|scope| {
        let held = proxy.inject("POST", "/nodes", 1, Fault::Hold);
        scope.spawn(|| through.create(node("held", 1)));
        held.wait_for_hits(1);
        assert!(through.try_get("Node", "held").is_none());
        held.release();
        plane.api.wait_for("Node", "held", |_| true);

        // All that this watch delivers is its end, so its body is one JSON value.
        let events = proxy.hold_watches("/nodes");
        let watch = scope.spawn(|| through.request("GET", "/api/v1/nodes?watch=true", None));
        events.wait_for_hits(1);
        proxy.break_watches("/nodes");
        assert_eq!(watch.join().unwrap().unwrap()["object"]["code"], 410);
    });

    let stranger = proxy.lead(&plane.service_account("stranger"));
    plane.stop_api_server();
    assert_eq!(through.request("GET", "/readyz", None).unwrap_err().code, 0);
    plane.restart_api_server();
    assert_eq!(through.list("Node").len(), 2);
    assert_eq!(stranger.try_create(&node("forbidden", 1)).unwrap_err().code, 403);
}
