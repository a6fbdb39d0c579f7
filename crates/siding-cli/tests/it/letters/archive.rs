use siding_core::{Header, Record};

use super::{content, exactly, numbers, report, run, shipments};
use crate::support::{Run, Scratch, kafka, siding};

#[test]
fn export_then_replay_keeps_every_byte_null_and_repeated_header() {
    let own = [
        Header::text("tag", "one"),
        Header { name: b"tag", value: None },
        Header { name: b"\xff\0name", value: Some(b"") },
        Header { name: b"tag", value: Some(b"\0\r\n\xfe") },
    ];
    let every_byte: Vec<u8> = (0..=255).collect();
    let shapes: [[Option<&[u8]>; 2]; 4] =
        [[None, Some(b"")], [Some(b""), None], [Some(&every_byte), Some(&every_byte)], [Some(b"k"), Some(b"{ }\n")]];
    let failed = [&own[..2], &[Header::text("dlq.reason", "Bad")], &own[2..]].concat();

    for name in ["letters.jsonl", "letters.jsonl.zst"] {
        let (letters, out, files) = (kafka().topic("exact.dlq", 1), kafka().topic("exact", 1), Scratch::new());
        kafka().produce(&letters, shapes.map(|[key, value]| Record::new(0, None, key, value, &failed)));
        let archive = files.path(name);
        assert_eq!(report(&format!("export {letters} -o {archive}"))["exported"], 4);
        run(&format!("export {letters} -o {archive}")).expect_status(2).expect_stderr("--force");
        kafka().admin().delete_topic(&letters).unwrap();

        let replay = format!("replay --archive {archive} --to-topic {out} --execute");
        assert_eq!([report(&replay), report(&replay)].map(|done| numbers(&done, ["sent"])), [[4], [0]]);
        let sent = exactly(&out, 4);
        assert_eq!(sent.iter().map(content).collect::<Vec<_>>(), shapes.map(|[key, value]| (key, value, own.to_vec())));
    }
}

#[test]
fn an_archive_is_read_offline_as_people_save_it_and_refused_when_damaged() {
    let (letters, files) = (kafka().topic("saved.dlq", 2), Scratch::new());
    kafka().produce(&letters, shipments(20));
    let text = run(&format!("export {letters} -o -")).success().stdout;
    let summarize = |text: &str| siding(["summarize", "--json", "--archive", &files.write("archive", text)]).finish();

    let live = report(&format!("summarize {letters}"));
    for saved in [text.clone(), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")), text.trim_end().to_owned()] {
        let summary = summarize(&saved).success().json();
        assert_eq!((&summary["causes"], summary["retention"]["lost"].as_u64()), (&live["causes"], None));
    }
    let lines: Vec<_> = text.lines().collect();
    for (damaged, cause) in [
        (lines[..10].join("\n"), "cut short"),
        (text[..text.len() - 40].to_owned(), "cut short"),
        ([&lines[..5], &lines[6..]].concat().join("\n"), "20 letters were written, and 19 are there"),
        (text.replacen("\"value\":\"W", "\"value\":\"X", 1), "line 2: the letter does not match its checksum"),
        (text.repeat(2), "two are joined"),
        (text.replacen("\"version\":1", "\"version\":2", 1), "version 2"),
        ("a,b\n".into(), "does not start like an archive"),
    ] {
        summarize(&damaged).expect_status(2).expect_stderr(cause);
    }
}
