//! Requests to a group's coordinator, on a client of their own.
//!
//! librdkafka 2.16 does not survive a change of coordinator on an ordinary admin client. It reads a null pointer when
//! a broker answers a request for offsets with `NOT_COORDINATOR`, unless the client has a group id. It frees a request
//! twice if the coordinator turns up after the request has timed out. And it never forgets a coordinator that it keeps
//! being asked for, even a dead one. So this client has a group id, which it never joins; only we time its requests
//! out; and it is replaced after any failure that may pass.

use std::sync::{Arc, PoisonError};

use super::Admin;
use crate::connection::Role;
use crate::ffi::{Event, Request};
use crate::{Error, Result};

impl Admin {
    /// Has the next request look for its coordinator afresh, instead of waiting out a timeout on one that has died.
    pub fn forget_coordinators(&self) {
        let client = self.for_groups.lock().unwrap_or_else(PoisonError::into_inner).take();
        drop(client);
    }

    /// `group` is any of those that are asked about, so that the client's id needs no right of its own.
    pub(super) fn call_coordinators<T>(
        &self,
        group: &str,
        requests: &[Request<'_>],
        read: impl Fn(&Event<'_>) -> Result<T>,
    ) -> Result<Vec<Result<T>>> {
        let answers = self.admin_for_groups(group)?.call_all(requests, read);
        let may_pass = |answer: &Result<T>| answer.as_ref().is_err_and(Error::is_transient);
        if answers.as_ref().ok().is_none_or(|answers| answers.iter().any(may_pass)) {
            self.forget_coordinators();
        }
        answers
    }

    fn admin_for_groups(&self, group: &str) -> Result<Arc<Self>> {
        let mut admin = self.for_groups.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(admin) = &*admin {
            return Ok(admin.clone());
        }
        let fixed = [("group.id", group.to_owned()), ("enable.auto.commit", "false".to_owned())];
        let client = self.connection.open(Role::Reader, &[], &fixed)?;
        Ok(admin.insert(Arc::new(Self::on(client, &self.connection).with_timeout(self.timeout))).clone())
    }
}
