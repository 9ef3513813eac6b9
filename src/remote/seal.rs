//! How a packet and its bytes become the payload of a message, and what that proves.
//!
//! | Sender | Payload |
//! |---|---|
//! | With no key | checksum, packet, bytes |
//! | With the user's key, a segment | tag, packet, number, encrypted bytes |
//! | With the user's key, any other packet | checksum, packet, number, tag |
//!
//! A checksum only shows damage, so the broker's credentials must keep others out. The tag is that
//! of AES-256-GCM. The third form lets a peer that lacks the key read `Discover` and `Announce`,
//! and so tell its user what is wrong.

use super::protocol::Packet;
use super::user_key::UserKey;
use async_nats::Subject;
use bytes::Bytes;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use std::cell::Cell;
use std::collections::BTreeMap;

const SEAL: usize = 16;
/// An upper bound on a payload's length beyond its bytes.
pub(super) const OVERHEAD: usize = 128;
/// With more senders than this, their numbers are forgotten. A stream still takes no byte twice,
/// and no segment that has an old session id.
const MOST_SENDERS: usize = 4096;

pub(super) enum Unsealed {
    /// From this user, or from anyone if no key is in use.
    Own(Packet, Bytes),
    /// Undamaged, but not sealed with this user's key.
    Foreign(Packet),
}

pub(super) struct Sealer {
    key: Option<UserKey>,
    /// How many packets have been sealed with the key. Each carries its number.
    count: Cell<u64>,
    /// The highest number that has come on each subject with each session id.
    latest: BTreeMap<(Subject, u64), u64>,
}

fn checksum(sealed: &[u8]) -> Option<[u8; SEAL]> {
    blake3::keyed_hash(&[0; 32], sealed).as_bytes().first_chunk().copied()
}

/// Each message has a key of its own, derived from its subject, packet and number. That binds the
/// tag to all three, and lets the nonce be fixed. No key is used for two texts: a client's subjects
/// hold its random name, an agent's segments its random session id, and neither repeats a number.
fn cipher(key: &UserKey, subject: &str, head: &[u8]) -> Option<(LessSafeKey, Nonce)> {
    // No subject holds a space.
    let own = blake3::keyed_hash(key, &[subject.as_bytes(), b" ", head].concat());
    let own = UnboundKey::new(&AES_256_GCM, own.as_bytes()).ok()?;
    Some((LessSafeKey::new(own), Nonce::assume_unique_for_key([0; 12])))
}

impl Sealer {
    pub fn new(key: Option<UserKey>) -> Self {
        let key = key.map(|key| blake3::derive_key("tercet packet seal", &key));
        Self { key, count: Cell::new(0), latest: BTreeMap::new() }
    }

    /// Only a segment may have `bytes`.
    pub fn seal(&self, subject: &str, packet: &Packet, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut payload = Vec::with_capacity(bytes.len() + OVERHEAD);
        payload.extend([0; SEAL]);
        let mut payload = postcard::to_extend(packet, payload).ok()?;
        if let Some(key) = &self.key {
            self.count.update(|count| count + 1);
            payload = postcard::to_extend(&self.count.get(), payload).ok()?;
            let (cipher, nonce) = cipher(key, subject, payload.get(SEAL..)?)?;
            let start = payload.len();
            payload.extend_from_slice(bytes);
            let text = payload.get_mut(start..)?;
            let tag = cipher.seal_in_place_separate_tag(nonce, Aad::empty(), text).ok()?;
            if matches!(packet, Packet::Segment { .. }) {
                *payload.first_chunk_mut::<SEAL>()? = *tag.as_ref().first_chunk()?;
                return Some(payload);
            }
            payload.extend_from_slice(tag.as_ref());
        } else {
            payload.extend_from_slice(bytes);
        }
        let (seal, sealed) = payload.split_first_chunk_mut::<SEAL>()?;
        *seal = checksum(sealed)?;
        Some(payload)
    }

    /// `None` for a payload that is damaged, forged or replayed.
    pub fn unseal(&mut self, subject: &Subject, payload: &Bytes) -> Option<Unsealed> {
        let (seal, sealed) = payload.split_first_chunk::<SEAL>()?;
        let (packet, rest) = postcard::take_from_bytes::<Packet>(sealed).ok()?;
        let is_whole = || checksum(sealed) == Some(*seal);
        let Some(key) = &self.key else {
            return is_whole().then(|| Unsealed::Own(packet, payload.slice_ref(rest)));
        };
        let decrypt = || {
            let (number, rest) = postcard::take_from_bytes::<u64>(rest).ok()?;
            let (cipher, nonce) = cipher(key, subject, sealed.get(..sealed.len() - rest.len())?)?;
            let (tag, mut text) = match packet {
                Packet::Segment { .. } => (*seal, rest.to_vec()),
                _ => (rest.try_into().ok()?, Vec::new()),
            };
            cipher
                .open_in_place_separate_tag(nonce, Aad::empty(), tag.into(), &mut text, 0..)
                .ok()?;
            Some((number, text))
        };
        let Some((number, text)) = decrypt() else {
            return is_whole().then_some(Unsealed::Foreign(packet));
        };
        if self.latest.len() > MOST_SENDERS {
            self.latest.clear();
        }
        // A broker keeps the order within a subject, so a lower number is a copy or counts as lost.
        let latest = self.latest.entry((subject.clone(), packet.session_id())).or_default();
        (number > *latest).then(|| {
            *latest = number;
            Unsealed::Own(packet, text.into())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::stream::Stream;

    const SUBJECT: &str = "tercet.agent.a.anonymous.1";
    const SECRET: &[u8] = b"a kernel and its buffers";
    const KEY: Option<UserKey> = Some([1; 32]);

    fn segment(session_id: u64) -> Packet {
        let mut stream = Stream::default();
        stream.tick();
        Packet::Segment { session_id, epoch: 1, header: stream.segment().unwrap().0 }
    }

    /// The bytes, if the message is taken for the user's own.
    fn taken(by: &mut Sealer, subject: &'static str, payload: &[u8]) -> Option<Bytes> {
        match by.unseal(&subject.into(), &Bytes::copy_from_slice(payload))? {
            Unsealed::Own(_, bytes) => Some(bytes),
            Unsealed::Foreign(_) => None,
        }
    }

    #[test]
    fn only_the_same_key_on_the_same_subject_makes_a_message_that_is_taken() {
        for (packet, bytes) in [(segment(7), SECRET), (Packet::Leaving, &[])] {
            let sealed = |key| Sealer::new(key).seal(SUBJECT, &packet, bytes).unwrap();
            let (mut receiver, payload) = (Sealer::new(KEY), sealed(KEY));
            for other in [None, Some([2; 32])] {
                assert_eq!(taken(&mut receiver, SUBJECT, &sealed(other)), None);
            }
            for subject in ["tercet.agent.b.anonymous.1", "tercet.client.anonymous.1.a"] {
                assert_eq!(taken(&mut receiver, subject, &payload), None);
            }
            for at in SEAL..payload.len() {
                let mut changed = payload.clone();
                changed[at] ^= 2;
                assert_eq!(taken(&mut receiver, SUBJECT, &changed), None);
                let mended = [&checksum(&changed[SEAL..]).unwrap(), &changed[SEAL..]].concat();
                assert_eq!(taken(&mut receiver, SUBJECT, &mended), None);
                assert_eq!(taken(&mut receiver, SUBJECT, &payload[..at]), None);
            }
            assert_eq!(taken(&mut receiver, SUBJECT, &payload).unwrap(), bytes);
        }
    }

    #[test]
    fn no_message_is_taken_twice_and_a_restarted_sender_is_heard() {
        let (sender, mut receiver) = (Sealer::new(KEY), Sealer::new(KEY));
        let payloads = [(); 3].map(|()| sender.seal(SUBJECT, &segment(7), SECRET).unwrap());
        let order =
            [0, 0, 2, 1, 2].map(|at| taken(&mut receiver, SUBJECT, &payloads[at]).is_some());
        assert_eq!(order, [true, false, true, false, false]);
        let anew = Sealer::new(KEY).seal(SUBJECT, &segment(8), SECRET).unwrap();
        assert_eq!(taken(&mut receiver, SUBJECT, &anew).unwrap(), SECRET);

        let texts = payloads.iter().chain([&anew]).map(|it| &it[it.len() - SECRET.len()..]);
        let distinct: std::collections::BTreeSet<_> = texts.chain([SECRET]).collect();
        assert_eq!(distinct.len(), 5, "the bytes are in the clear, or a key was used twice");
    }

    #[test]
    fn a_greeting_can_be_read_without_its_key_and_is_told_from_a_damaged_one() {
        let announce = Packet::Announce { version: "x".into(), session_id: 7 };
        let unseal = |key, payload: &[u8]| {
            Sealer::new(key).unseal(&SUBJECT.into(), &Bytes::copy_from_slice(payload))
        };
        for key in [None, Some([2; 32])] {
            let mut payload = Sealer::new(key).seal(SUBJECT, &announce, &[]).unwrap();
            assert!(matches!(
                unseal(KEY, &payload),
                Some(Unsealed::Foreign(Packet::Announce { .. }))
            ));
            assert!(matches!(
                unseal(None, &payload),
                Some(Unsealed::Own(Packet::Announce { .. }, _))
            ));
            *payload.last_mut().unwrap() ^= 1;
            assert!(unseal(KEY, &payload).is_none() && unseal(None, &payload).is_none());
        }
    }
}
