//! The end of a greeting, whoever dialled: both sides agree to keep the connection, and it becomes a link.

use std::sync::Arc;

use neurochain_shared::Hash;
use tokio::sync::mpsc;

use super::frame::End;
use super::hello::{Identity, Purpose, Session};
use super::link::{Link, Queues};
use super::mesh::Mesh;
use super::sentries;

#[derive(Clone)]
pub struct Greeter {
    pub mesh: Arc<Mesh>,
    /// Bounded by the places of the mesh.
    admitted: mpsc::UnboundedSender<Admitted>,
}

/// A link that is in the mesh, and carries nothing yet.
pub struct Admitted {
    pub link: Arc<Link>,
    pub session: Session,
    pub queues: Queues,
    /// The key that we showed in its handshake.
    pub own_key: Hash,
    pub owes_welcome: bool,
}

impl Greeter {
    pub fn new(mesh: Arc<Mesh>) -> (Self, mpsc::UnboundedReceiver<Admitted>) {
        let (admitted, receiver) = mpsc::unbounded_channel();
        (Self { mesh, admitted }, receiver)
    }

    /// Goes on once hellos are exchanged. Returns who is connected, which on a redundant connection is not news.
    pub async fn establish(
        &self,
        mut session: Session,
        theirs: Purpose,
        own_key: Hash,
        seed: bool,
    ) -> Result<Identity, End> {
        let mesh = &self.mesh;
        let Purpose::Mesh(theirs) = theirs else { return Err(End::refusing("it is not a node")) };
        let identity = Identity { instance: theirs.instance, key: session.key };
        if identity == mesh.identity() {
            End::Redundant.close(&session.connection);
            return Err(End::Redundant);
        }
        let (link, queues) = Link::new(mesh.next_peer(), &theirs, &session, seed, mesh.options.max_frame_bytes);

        // One side alone chooses among simultaneous connections, before either reports any of them.
        let decides = mesh.identity() < identity;
        let agreed = async {
            // Or any validator could have all the others forward for it.
            if link.is_hidden && mesh.is_validator(own_key) {
                return Err(End::refusing("this peer is a validator, and only an observer can be a sentry"));
            }
            sentries::take_warrants(mesh, &link, theirs.warrant.into_iter().collect())?;
            mesh.require_room(&link)?;
            if !decides {
                session.say_welcome().await?;
            }
            session.hear_welcome().await?;
            mesh.admit(&link, decides)
        };
        match agreed.await.inspect_err(|end| end.close(&link.connection)) {
            // This fails only once the transport has closed.
            Ok(()) => drop(self.admitted.send(Admitted { link, session, queues, own_key, owes_welcome: decides })),
            Err(End::Redundant) => {}
            Err(end) => return Err(end),
        }
        Ok(identity)
    }
}
