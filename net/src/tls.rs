//! Certificates and keys, read from PEM files and read again when those change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use std::{fs, io, thread};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ServerConfig, version};

use crate::trust::{Trust, provider};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsSettings {
    /// Needed to accept connections.
    pub identity: Option<Identity>,
    /// What is shown when dialling, if not `identity`.
    pub client_identity: Option<Identity>,
    /// Files and folders of the certificates that are trusted.
    pub authorities: Vec<PathBuf>,
    pub client_auth: ClientAuth,
    pub versions: TlsVersions,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// Whether a client must show a certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientAuth {
    #[default]
    Required,
    Optional,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TlsVersions {
    #[default]
    Both,
    Only12,
    Only13,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {0:?}: {1}")]
    Read(PathBuf, io::Error),
    #[error("{0:?} holds no certificate in PEM form")]
    NoCertificate(PathBuf),
    #[error("{0:?} holds no unencrypted private key in PEM form")]
    NoKey(PathBuf),
    #[error("{0:?} is an X.509 version 1 certificate; issue it again with an extension, such as subjectAltName")]
    Version1(PathBuf),
    #[error("cannot use {0:?} with its key: {1}")]
    Unusable(PathBuf, rustls::Error),
    #[error("checking clients' certificates needs a CA certificate; give one, or set tls-auth-clients to no")]
    NoAuthority,
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
}

/// A process's TLS state. Clones share it. New connections use what was loaded last.
#[derive(Clone, Default)]
pub struct Tls(Arc<Mutex<Option<Loaded>>>);

struct Loaded {
    settings: TlsSettings,
    files: Files,
    for_clients: Option<Arc<ServerConfig>>,
    for_peers: Option<Arc<ServerConfig>>,
    for_dialling: Option<Arc<ClientConfig>>,
}

/// The content of every file that the settings name.
#[derive(Clone, PartialEq, Eq)]
struct Files {
    identities: [Option<[Vec<u8>; 2]>; 2],
    authorities: Vec<Vec<u8>>,
}

impl Tls {
    /// Puts settings in force, or changes nothing. From then on their files are watched.
    pub fn configure(&self, settings: &TlsSettings) -> Result<(), TlsError> {
        let loaded = Loaded::new(settings.clone(), Files::read(settings)?)?;
        if self.lock().replace(loaded).is_none() {
            let state = Arc::downgrade(&self.0);
            thread::Builder::new().name("tls".into()).spawn(move || watch(&state)).map_err(TlsError::Thread)?;
        }
        Ok(())
    }

    pub(crate) fn for_clients(&self) -> io::Result<Arc<ServerConfig>> {
        self.config(|loaded| &loaded.for_clients)
    }

    /// Other nodes must always show a certificate.
    pub(crate) fn for_peers(&self) -> io::Result<Arc<ServerConfig>> {
        self.config(|loaded| &loaded.for_peers)
    }

    pub(crate) fn for_dialling(&self, host: &str) -> io::Result<(Arc<ClientConfig>, ServerName<'static>)> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok((self.config(|loaded| &loaded.for_dialling)?, name))
    }

    fn config<T>(&self, choose: impl Fn(&Loaded) -> &Option<Arc<T>>) -> io::Result<Arc<T>> {
        let config = self.lock().as_ref().and_then(|loaded| choose(loaded).clone());
        config.ok_or_else(|| io::Error::other("TLS lacks a certificate or a CA certificate"))
    }

    fn lock(&self) -> MutexGuard<'_, Option<Loaded>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reload_if_changed(&self) -> Result<(), TlsError> {
        let Some((settings, old)) = self.lock().as_ref().map(|it| (it.settings.clone(), it.files.clone())) else {
            return Ok(());
        };
        let files = Files::read(&settings)?;
        if files != old {
            let new = Loaded::new(settings, files)?;
            if let Some(loaded) = self.lock().as_mut().filter(|loaded| loaded.settings == new.settings) {
                *loaded = new;
                tracing::info!("reloaded the TLS certificates, whose files have changed");
            }
        }
        Ok(())
    }
}

fn watch(state: &Weak<Mutex<Option<Loaded>>>) {
    let mut last_complaint = None;
    while let Some(tls) = state.upgrade().map(Tls) {
        let complaint = tls.reload_if_changed().err().map(|error| error.to_string());
        if let Some(complaint) = complaint.as_ref().filter(|_| complaint != last_complaint) {
            tracing::warn!("keeping the old TLS certificates: {complaint}");
        }
        last_complaint = complaint;
        drop(tls);
        thread::sleep(RELOAD_INTERVAL);
    }
}

impl Files {
    fn read(settings: &TlsSettings) -> Result<Self, TlsError> {
        let identity = |identity: &Option<Identity>| {
            identity.as_ref().map(|it| Ok([read(&it.certificate)?, read(&it.key)?])).transpose()
        };
        let identities = [identity(&settings.identity)?, identity(&settings.client_identity)?];
        let authorities = settings.authorities.iter().map(|path| read(path)).collect::<Result<_, _>>()?;
        Ok(Self { identities, authorities })
    }
}

/// A file, or the files of a folder end to end.
fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    let failed = |error| TlsError::Read(path.into(), error);
    if !path.is_dir() {
        return fs::read(path).map_err(failed);
    }
    let mut files: Vec<_> = path.read_dir().map_err(failed)?.flatten().map(|entry| entry.path()).collect();
    files.sort();
    let texts = files.iter().filter(|file| file.is_file()).map(|file| read(file));
    Ok(texts.collect::<Result<Vec<_>, _>>()?.join(&b'\n'))
}

fn certificates(path: &Path, text: &[u8]) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let found = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| TlsError::NoCertificate(path.into()))
}

/// Gives a certificate chain and its key to `apply`.
fn with_identity<T>(
    (identity, [chain, key]): (&Identity, &[Vec<u8>; 2]),
    apply: impl FnOnce(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) -> Result<T, rustls::Error>,
) -> Result<T, TlsError> {
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| TlsError::NoKey(identity.key.clone()))?;
    apply(certificates(&identity.certificate, chain)?, key).map_err(|error| {
        match error.to_string().contains("UnsupportedCertVersion") {
            true => TlsError::Version1(identity.certificate.clone()),
            false => TlsError::Unusable(identity.certificate.clone(), error),
        }
    })
}

impl Loaded {
    fn new(settings: TlsSettings, files: Files) -> Result<Self, TlsError> {
        let versions = match settings.versions {
            TlsVersions::Both => &[&version::TLS13, &version::TLS12][..],
            TlsVersions::Only12 => &[&version::TLS12],
            TlsVersions::Only13 => &[&version::TLS13],
        };
        let texts = settings.authorities.iter().zip(&files.authorities);
        let trusted = texts.map(|(path, text)| certificates(path, text)).collect::<Result<Vec<_>, _>>()?.concat();
        let trust = |is_mandatory| Trust::new(&trusted, is_mandatory);
        let identity = settings.identity.as_ref().zip(files.identities[0].as_ref());
        let client_identity = settings.client_identity.as_ref().zip(files.identities[1].as_ref()).or(identity);

        let server = |trust: Option<Arc<Trust>>| {
            let builder = ServerConfig::builder_with_provider(provider())
                .with_protocol_versions(versions)
                .expect("ring has both");
            let builder = match trust {
                Some(trust) => builder.with_client_cert_verifier(trust),
                None => builder.with_no_client_auth(),
            };
            let config = identity.map(|it| with_identity(it, |chain, key| builder.with_single_cert(chain, key)));
            config.transpose().map(|config| config.map(Arc::new))
        };
        let for_clients = match settings.client_auth {
            ClientAuth::None => server(None)?,
            _ if identity.is_none() => None,
            auth => server(Some(trust(auth == ClientAuth::Required).ok_or(TlsError::NoAuthority)?))?,
        };
        let for_peers = trust(true).map(|trust| server(Some(trust))).transpose()?.flatten();
        let client = |trust| {
            let builder = ClientConfig::builder_with_provider(provider())
                .with_protocol_versions(versions)
                .expect("ring has both");
            let builder = builder.dangerous().with_custom_certificate_verifier(trust);
            match client_identity {
                Some(identity) => with_identity(identity, |chain, key| builder.with_client_auth_cert(chain, key)),
                None => Ok(builder.with_no_client_auth()),
            }
        };
        let for_dialling = trust(true).map(|trust| client(trust)).transpose()?.map(Arc::new);
        Ok(Self { settings, files, for_clients, for_peers, for_dialling })
    }
}
