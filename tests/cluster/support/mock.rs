//! A web server on loopback that answers as a test says, and notes every connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct Mock {
    pub host: String,
    requests: Arc<Mutex<Vec<String>>>,
}

pub struct Request {
    pub path: String,
    /// The request line, the headers and the body, a line each.
    pub text: String,
    /// Where the mock listens.
    pub host: String,
}

pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

impl Reply {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::status(200) }
    }

    pub fn status(status: u16) -> Self {
        Self { status, headers: String::new(), body: Vec::new() }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

impl Mock {
    /// `answer` gives the body for a path, or `None` for 404.
    pub fn start(answer: impl Fn(&str) -> Option<Vec<u8>> + Send + 'static) -> Self {
        Self::serve(move |request| answer(&request.path).map_or(Reply::status(404), Reply::ok))
    }

    pub fn serve(answer: impl Fn(&Request) -> Reply + Send + 'static) -> Self {
        Self::listen(None, answer)
    }

    pub fn serve_tls(
        (certificate, key): (PathBuf, PathBuf),
        answer: impl Fn(&Request) -> Reply + Send + 'static,
    ) -> Self {
        let chain = CertificateDer::pem_file_iter(certificate).unwrap().map(Result::unwrap).collect();
        let key = PrivateKeyDer::from_pem_file(key).unwrap();
        #[allow(deprecated, reason = "it takes the provider that the tests' clients have installed")]
        let config = ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap();
        Self::listen(Some(Arc::new(config)), answer)
    }

    fn listen(tls: Option<Arc<ServerConfig>>, answer: impl Fn(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { host: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = mock.requests.clone();
        let host = mock.host.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                requests.lock().unwrap().push(String::new());
                let noting = |request: &Request| {
                    request.text.clone_into(requests.lock().unwrap().last_mut().unwrap());
                    answer(request)
                };
                let _ = match &tls {
                    Some(tls) => {
                        exchange(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream), &host, noting)
                    }
                    None => exchange(stream, &host, noting),
                };
            }
        });
        mock
    }

    /// The text of each connection's request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    /// How many of those hold `part`.
    pub fn count(&self, part: &str) -> usize {
        self.requests().iter().filter(|request| request.contains(part)).count()
    }
}

fn exchange(stream: impl Read + Write, host: &str, answer: impl Fn(&Request) -> Reply) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let mut lines: Vec<String> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = lines.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    lines.push(io::read_to_string((&mut reader).take(length.unwrap_or(0)))?);
    let path = lines[0].split(' ').nth(1).unwrap_or_default().to_owned();
    let Reply { status, headers, body } = answer(&Request { path, text: lines.join("\n"), host: host.to_owned() });
    let head = format!("HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
    reader.get_mut().write_all(&[head.as_bytes(), &body].concat())?;
    reader.get_mut().flush()
}
