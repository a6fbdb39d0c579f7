use super::*;

fn pattern(detail: &str) -> String {
    let mut pattern = String::new();
    mask(detail, &mut pattern);
    pattern
}

#[test]
fn patterns_read_well() {
    for (detail, expected) in [
        ("shipment SHP-00012: location: expected str, got dict", "shipment <*>: location: expected str, got dict"),
        ("Reading -117.2 from probe p-5427 is outside 0..85", "Reading <*> from probe <*> is outside <*>"),
        ("can't parse 'x' at /items/12/price", "can't parse <*> at /items/<*>/price"),
        (
            "Unrecognized token 'a': was bad\n at [Source: (String)\"a]\"; line: 1, column: 1]",
            "Unrecognized token <*>: was bad",
        ),
    ] {
        assert_eq!(pattern(detail), expected);
    }
}

#[test]
fn one_fault_has_one_pattern() {
    for details in [
        &["order 7 is late", "order 96dda24f-30a4-4d64-af75-f229aabbccdd is late", "order deadbeef is late"][..],
        &["customer cus_NffrFeUfNV gone", "customer cus_9s6XKzkNRiz8i3 gone", "customer aZkQpLmN gone"],
        &["expired at 2026-11-02T10:00:00Z", "expired at 2026-01-30 09:15:00.123+02:00", "expired at 3:04 PM"],
        &["due Mon Jan 02 15:04:05 CET 2026", "due Tue, 14 Jul 2026 01:02:03 GMT"],
        &["no mailbox ann@example.com.", "no mailbox b.o-b42+x@mail.example.org."],
        &["unknown skus [1, 2, 3]", "unknown skus [\"a\"]", "unknown skus ['a', 'b']"],
        &["For input string: \"n/a\"", "For input string: \"\"", "For input string: \"a \\\"b\\\" c\""],
        &["timeout after 1.5s to 10.0.0.1:8080", "timeout after 300ms to 10.12.0.200:80"],
        &["lookup failed user=ann region=eu", "lookup failed user=bob7 region=us-east-1"],
        &["Key (email)=(a b) already exists", "Key (email)=(c) already exists"],
        &["Invalid UUID string: nope", "Invalid UUID string: 12-zz"],
        &["in handler [a.B$1@6e1ec318]", "in handler [a.B$1@fab]"],
        &["Unexpected end-of-input in VALUE_STRING", "Unexpected end-of-input: expected close marker for Object"],
        &[
            "Unexpected character ('x' (code 120))",
            "Unexpected character (''' (code 39))",
            "Unexpected character ('\\' (code 92))",
        ],
        &[r#"HTTP 422: {"error":"no loan 12","id":"abc"}"#, r#"HTTP 422: {"error":"no loan 9","id":"x y"}"#],
        &["unknown variant `lost`, expected `sent`", "unknown variant `gone`, expected `sent`"],
        &["invalid literal for int(): 'São'", "invalid literal for int(): 'it's'"],
        &["postal code 123 is unknown", "postal code 90210 is unknown"],
        &["order ORD-9K2X is late", "order ORD-XKQP is late"],
        &["No enum constant a.Status.LOST", "No enum constant a.Status.gone"],
        &["Failing row contains (1, null, Ann).", "Failing row contains (2, null, Bo Li)."],
        &["Order(name=Ann Lee, tags=[a, b], id=7) is bad", "Order(name=Bo, tags=[], id=8) is bad"],
        &["user user7 is locked", "user user1234 is locked"],
    ] {
        for detail in details {
            assert_eq!(pattern(detail), pattern(details[0]), "{detail}");
        }
    }
}

#[test]
fn different_faults_stay_apart() {
    for (template, one, other) in [
        ("order 7: {}: expected str", "location", "carrier"),
        ("order 7: {}: required", "address_line1", "address_line2"),
        ("'{}' is a required property", "email", "phone"),
        ("missing field `{}` at line 1 column 9", "id", "sku"),
        ("Missing required creator property '{}' (index 0)", "line1", "line2"),
        ("'{}'", "email", "phone"),
        ("Cannot deserialize value of type `{}` from String \"x\"", "int", "java.util.UUID"),
        (
            "Cannot deserialize\n at [Source: UNKNOWN; byte offset: #4] (through reference chain: a.B[\"{}\"])",
            "id",
            "at",
        ),
        ("violates unique constraint \"{}\"", "users_pkey", "users_email_key"),
        ("Cannot invoke \"a.B.c()\" because \"{}\" is null", "order", "this.cache"),
        ("Cannot read properties of undefined (reading '{}')", "id", "total"),
        ("{\"a\":1} is not of type \"{}\"", "string", "array"),
        ("the sink answered {}", "413", "422"),
        ("{} Bad Gateway", "502", "400"),
        (r#"HTTP 400: {"message":"{}"}"#, "amount is negative", "loan is closed"),
        (r#"400 Bad Request: "{"error":"{}"}""#, "amount is negative", "loan is closed"),
        ("rpc error: code={} desc=x", "NotFound", "Aborted"),
        ("cannot unmarshal into {}", "int32", "int64"),
        ("{}: constraint violated", "ORA-00001", "ORA-02291"),
        ("{} failed", "getUserById", "getItemById"),
        ("Duplicate entry 'a' for key '{}'", "users.email", "users.phone"),
        ("'x' is not valid for '{}'", "zip", "city"),
        ("missing header {}", "X-TENANT", "X-TOKEN"),
        ("Violation(field={}, value=a b)", "zip", "city"),
        ("id: {}", "required", "invalid"),
    ] {
        assert_ne!(pattern(&template.replace("{}", one)), pattern(&template.replace("{}", other)), "{template}");
    }
}

#[test]
fn any_text_gives_a_short_pattern() {
    let pieces = ["\"", "'", "`", "\\", "é", "1", "-", " ", "@", "=", "(", ")", "[Source:", "; line: ", "]", ":", "\n"];
    let pieces = [
        &pieces[..],
        &[
            "field ",
            "Jan ",
            "a.b",
            "{\"error\":",
            "PM",
            "b",
            "id: ",
            "No enum constant ",
            "(a=",
            "[",
            ", ",
            "end-of-input",
        ],
    ]
    .concat();
    let mut rng = fastrand::Rng::with_seed(2);
    for round in 0..20_000 {
        let length = if round % 1000 == 0 { 3000 } else { rng.usize(..12) };
        let detail: String = (0..length).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        assert!(pattern(&detail).len() <= MAX_PATTERN_BYTES);
    }
}
