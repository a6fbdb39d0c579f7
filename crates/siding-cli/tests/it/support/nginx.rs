//! A real nginx, with its default limits.

use std::env;
use std::process::Command;

use super::process::{Process, Run};
use super::scratch::{Scratch, free_port};

pub struct Nginx {
    pub port: u16,
    _process: Process,
    files: Scratch,
}

impl Nginx {
    /// A gateway in front of `upstream`, which answers 413 to a body over 1 MB.
    pub fn proxy_to(upstream: &str) -> Self {
        Self::start("", &format!("location / {{ proxy_pass {upstream}; }}"))
    }

    /// `listen` holds the options of that directive, such as `ssl`, and `server` the rest of the server block.
    pub fn start(listen: &str, server: &str) -> Self {
        let (files, port) = (Scratch::new(), free_port());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {it};"));
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; error_log stderr;
             events {{ worker_connections 1024; }}
             http {{
               {}
               log_format brief '$request_method $request_uri $status';
               access_log access.log brief;
               server {{ listen 127.0.0.1:{port} {listen}; {server} }}
             }}",
            temporary.join(" "),
        );
        // Debian keeps nginx off an ordinary user's PATH.
        let path = format!("{}:/usr/sbin", env::var("PATH").unwrap_or_default());
        let args = ["-p", &files.path(""), "-c", &files.write("nginx.conf", config)];
        let mut process = Command::new("nginx").env("PATH", path).args(args).start();
        process.wait_for_port(port);
        Self { port, _process: process, files }
    }

    /// `http://127.0.0.1:PORT`, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// `METHOD PATH STATUS` for each request so far.
    pub fn access_log(&self) -> Vec<String> {
        self.files.read("access.log").lines().map(str::to_owned).collect()
    }
}
