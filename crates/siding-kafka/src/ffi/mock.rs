//! librdkafka's mock cluster.

use rdkafka_sys as sys;

use super::{Client, Code, Owned, c_string, text};
use crate::{Error, ErrorKind, Result};

pub(crate) struct Mock {
    handle: Owned<sys::rd_kafka_mock_cluster_t>,
    _client: Client,
}

// SAFETY: the cluster runs on a thread of its own, and these calls only send it messages.
unsafe impl Send for Mock {}
// SAFETY: as above.
unsafe impl Sync for Mock {}

impl Mock {
    pub fn start(client: Client) -> Result<Self> {
        // SAFETY: the cluster is ours, and is destroyed before its client.
        let handle =
            unsafe { Owned::new(sys::rd_kafka_mock_cluster_new(client.ptr(), 1), sys::rd_kafka_mock_cluster_destroy) };
        if handle.ptr.is_null() {
            return Err(Error::new(ErrorKind::Other, "it could not listen on a loopback port"));
        }
        // SAFETY: the cluster is live.
        unsafe {
            sys::rd_kafka_mock_group_initial_rebalance_delay_ms(handle.ptr, 0);
            sys::rd_kafka_mock_set_controller_id(handle.ptr, 1);
        }
        Ok(Self { handle, _client: client })
    }

    pub fn address(&self) -> String {
        // SAFETY: the text belongs to the cluster, and is copied.
        unsafe { text(sys::rd_kafka_mock_cluster_bootstraps(self.handle.ptr)) }.into_owned()
    }

    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<()> {
        // SAFETY: the cluster is live, and the name is copied.
        Code::of(unsafe { sys::rd_kafka_mock_topic_create(self.handle.ptr, c_string(name).as_ptr(), partitions, 1) })
            .check("")
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        // SAFETY: as in `create_topic`.
        Code::of(unsafe { sys::rd_kafka_mock_topic_delete(self.handle.ptr, c_string(name).as_ptr()) }).check("")
    }
}
