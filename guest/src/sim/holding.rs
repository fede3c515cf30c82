//! What the host is left holding of conversations.

use super::host::Fault;
use super::world::{World, say};
use serde_json::json;

#[test]
fn a_stopped_agents_request_is_released_even_after_a_failed_tick() {
    let mut world = World::new(1);
    world.call("agent", json!({"action": "start", "name": "A", "message": "one"}));
    world.answer("one", vec![say("done")]);
    world.invoke(&super::world::person(), "chat", &json!({"agentId": "A", "text": "two"}), None).unwrap();
    world.host.state().fault = Some((0, Fault::Refusal));
    assert!(world.tick().is_err() && world.host.state().held.len() == 1);
    world.call("agent", json!({"action": "stop", "agentId": "A"}));
    assert!(world.host.state().held.is_empty());
}
