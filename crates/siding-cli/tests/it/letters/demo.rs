use crate::support::{Run, siding};

#[test]
fn the_unread_queue_is_summarized_and_replayed_with_no_broker() {
    let demo = siding(["demo", "--incident", "2"]).finish().success();
    let demo = demo.expect_stdout("shipment <*>: location: expected str, got dict").expect_stdout("Sent 922 of 926");
    demo.expect_stdout("replayed to carrier.events");
}
