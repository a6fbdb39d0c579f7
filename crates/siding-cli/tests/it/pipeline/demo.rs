//! `siding demo`.

use crate::support::{Run, siding};

#[test]
fn the_wedge_plays_with_no_broker_and_no_person() {
    siding(["demo", "--incident", "1"])
        .finish()
        .success()
        .expect_stdout("596 repayments, and 30 of 30 partitions")
        .expect_stdout("[page] DeadLetterUnavailable")
        .expect_stdout("DeserializationError")
        .expect_stdout("The API now has 598 repayments");
}
