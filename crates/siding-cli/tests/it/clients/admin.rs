//! Questions about topics, offsets and groups.

use siding_core::{Record, TopicPartition};
use siding_kafka::admin::{At, Commit, Found, GroupState, NewTopic};
use siding_kafka::{ErrorKind, Isolation, Result};

use crate::support::{eventually, kafka, unique};

fn kinds<T>(results: &[Result<T>]) -> Vec<Option<ErrorKind>> {
    results.iter().map(|result| result.as_ref().err().map(|error| error.kind())).collect()
}

#[test]
fn each_topic_has_its_own_answer_and_asking_creates_none() {
    let (admin, topic, missing) = (kafka().admin(), kafka().topic("present", 3), unique("missing"));
    let names = [&*missing, &topic, "not a name", &topic];
    let expected = [Some(ErrorKind::UnknownTopic), None, Some(ErrorKind::Config), None];
    assert_eq!(kinds(&admin.topics(&names).unwrap()), expected);
    assert_eq!(kinds(&admin.topic_configs(&names).unwrap()), expected);

    let partitions = [(&missing, 0), (&topic, 2), (&topic, 3)].map(|(name, at)| TopicPartition::new(&**name, at));
    let unknown = Some(ErrorKind::UnknownTopic);
    assert_eq!(kinds(&admin.bounds(&partitions, Isolation::Committed).unwrap()), [unknown, None, unknown]);
    assert_eq!(admin.create_topic(&NewTopic::new(&topic, 1)).unwrap_err().kind(), ErrorKind::TopicExists);
    assert!(!admin.topic_names().unwrap().contains(&missing));
}

#[test]
fn a_topic_made_anew_has_a_new_id() {
    let (admin, topic) = (kafka().admin(), kafka().topic("reborn", 1));
    let first = admin.topic(&topic).unwrap().id.unwrap();
    admin.delete_topic(&topic).unwrap();
    admin.create_topic(&NewTopic::new(&topic, 2)).unwrap();
    let second = eventually("the new topic", || admin.topic(&topic).ok().filter(|info| info.partitions == 2));
    assert_ne!(second.id.unwrap(), first);
}

#[test]
fn changing_one_setting_leaves_the_others() {
    let (admin, topic) = (kafka().admin(), unique("settings"));
    kafka().create_topic(&topic, 1, &[("max.message.bytes", "5000")]);
    admin.set_topic_config(&topic, &[("retention.ms", "-1")]).unwrap();
    let config = eventually("the change", || {
        admin.topic_config(&topic).ok().filter(|config| config.number("retention.ms") == Some(-1))
    });
    assert_eq!(config.number("max.message.bytes"), Some(5000));
    assert!(config.settings["cleanup.policy"].is_default && !config.settings["retention.ms"].is_default);
    assert_eq!(admin.set_topic_config(&topic, &[("retention.ms", "long")]).unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn many_places_in_one_partition_are_found_by_time() {
    let topic = unique("times");
    kafka().create_topic(&topic, 2, &[("retention.ms", "-1")]);
    let at_time = |time| (0, Record::new(0, Some(time), None, Some(b"v"), &[]));
    kafka().produce_to(&topic, [1000, 3000, 2000].map(at_time));

    let places =
        [(0, At::Time(1001)), (0, At::Time(0)), (0, At::Time(3001)), (0, At::MaxTimestamp), (1, At::MaxTimestamp)];
    let queries = places.map(|(partition, at)| (TopicPartition::new(&*topic, partition), at));
    let found = |offset, time| Ok(Some(Found { offset, timestamp: Some(time) }));
    let expected = [found(1, 3000), found(0, 1000), Ok(None), found(1, 3000), Ok(None)];
    assert_eq!(kafka().admin().list_offsets(&queries).unwrap(), expected);
}

#[test]
fn an_outside_commit_keeps_raw_metadata_and_reading_makes_no_group() {
    let (admin, topic) = (kafka().admin(), kafka().topic("outside", 2));
    let (group, stranger) = (unique("outside"), unique("stranger"));
    let commit = [Commit { partition: TopicPartition::new(&*topic, 1), offset: 4, metadata: b"a\0b".to_vec() }];
    admin.commit(&group, &commit).unwrap();
    assert_eq!(admin.commits(&[&group, &stranger]).unwrap(), [Ok(commit.to_vec()), Ok(vec![])]);
    assert_eq!(admin.describe_group(&group).unwrap().state, GroupState::Empty);
    assert_eq!(admin.describe_group(&stranger).unwrap().state, GroupState::Dead);

    let listed: Vec<_> = admin.list_groups().unwrap().into_iter().map(|listing| listing.name).collect();
    assert!(listed.contains(&group) && !listed.contains(&stranger));
}
