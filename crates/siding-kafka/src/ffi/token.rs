//! Handing a client its bearer token.

use std::ffi::CString;
use std::time::UNIX_EPOCH;

use rdkafka_sys as sys;

use super::{Client, Code, ErrorText, c_string};
use crate::connection::Token;
use crate::{Error, ErrorKind, Result};

impl Client {
    pub fn set_token(&self, token: &Token) -> Result<()> {
        let expires_ms = token.expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let pairs = token.extensions.iter().flat_map(|(name, value)| [name, value]);
        let extensions: Vec<CString> = pairs.map(|text| c_string(text)).collect();
        let mut pointers: Vec<_> = extensions.iter().map(|text| text.as_ptr()).collect();
        let (value, mut why) = (c_string(&token.value), ErrorText::new());
        // SAFETY: the client is live, every string is copied, and the array and `why` have the sizes given.
        let code = unsafe {
            sys::rd_kafka_oauthbearer_set_token(
                self.ptr(),
                value.as_ptr(),
                expires_ms,
                c"siding".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                why.ptr(),
                ErrorText::SIZE,
            )
        };
        // librdkafka's own account would quote the token.
        let refused =
            || Error::new(ErrorKind::Authentication, "the token or an extension has characters that SASL forbids");
        (Code::of(code) == Code::NONE).then_some(()).ok_or_else(refused)
    }

    /// Makes `error` the reason why the client cannot connect. A token that it has stays in use while it lasts.
    pub fn fail_token(&self, error: Error) {
        let cause = c_string(error.reason());
        self.observer().set_trouble(Some(error));
        // SAFETY: the client is live, and the text is copied.
        unsafe { sys::rd_kafka_oauthbearer_set_token_failure(self.ptr(), cause.as_ptr()) };
    }
}
