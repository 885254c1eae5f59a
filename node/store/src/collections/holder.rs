//! Where a collection lives while it is written to: in a key, or in a draft that belongs to no database.

use std::ops::Range;

use crate::{EntryMut, Kind, Limits, Object, OwnedValue, Payload, Value};

/// Bytes that a packed format edits.
pub trait Buffer {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
    /// Replaces `range` by `new_len` unspecified bytes, and returns all the bytes.
    fn splice(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8];
}

/// The methods of [`EntryMut`] that write views use.
pub trait Holder: Buffer {
    fn limits(&self) -> &Limits;
    fn kind(&self) -> Option<Kind>;
    fn value(&self) -> Option<Value<'_>>;
    fn object_mut(&mut self) -> Option<&mut Object>;
    fn mark_changed(&mut self);
    fn set_bytes(&mut self, kind: Kind, bytes: &[u8]);
    fn set_object(&mut self, kind: Kind, object: Object);
    fn set_kind(&mut self, kind: Kind);
    fn note_field_deadlines(&mut self) {}
    fn remove(&mut self);
    fn reencode(&mut self, edit: impl FnOnce(&mut Self));

    /// False for a missing key.
    #[inline]
    fn is_packed(&self) -> bool {
        matches!(self.value(), Some(Value { payload: Payload::Bytes(_), .. }))
    }

    /// Gives a missing key the `empty` form of its kind, ahead of an insertion.
    #[inline]
    fn create_if_missing(&mut self, kind: Kind, empty: &[u8]) {
        if self.kind().is_none() {
            self.set_bytes(kind, empty);
        }
    }
}

impl Buffer for Vec<u8> {
    #[inline]
    fn bytes(&self) -> &[u8] {
        self
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        self
    }

    #[inline]
    fn splice(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8] {
        let (old_len, len) = (self.len(), self.len() - range.len() + new_len);
        self.resize(len.max(old_len), 0);
        if range.end < old_len {
            self.copy_within(range.end..old_len, range.start + new_len);
        }
        self.truncate(len);
        self
    }
}

impl Buffer for EntryMut<'_> {
    #[inline]
    fn bytes(&self) -> &[u8] {
        self.bytes()
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        self.bytes_mut()
    }

    #[inline]
    fn splice(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8] {
        self.splice(range, new_len)
    }
}

impl Holder for EntryMut<'_> {
    #[inline]
    fn limits(&self) -> &Limits {
        self.limits()
    }

    #[inline]
    fn kind(&self) -> Option<Kind> {
        self.kind()
    }

    #[inline]
    fn value(&self) -> Option<Value<'_>> {
        self.value()
    }

    #[inline]
    fn object_mut(&mut self) -> Option<&mut Object> {
        self.object_mut()
    }

    #[inline]
    fn mark_changed(&mut self) {
        self.mark_changed();
    }

    fn set_bytes(&mut self, kind: Kind, bytes: &[u8]) {
        self.set_bytes(kind, bytes);
    }

    fn set_object(&mut self, kind: Kind, object: Object) {
        self.set_object(kind, object);
    }

    fn set_kind(&mut self, kind: Kind) {
        self.set_kind(kind);
    }

    fn note_field_deadlines(&mut self) {
        self.note_field_deadlines();
    }

    fn remove(&mut self) {
        self.remove();
    }

    fn reencode(&mut self, edit: impl FnOnce(&mut Self)) {
        self.reencode(edit);
    }
}

/// A value that is being made away from any database.
pub struct Draft<'l> {
    limits: &'l Limits,
    kind: Option<Kind>,
    bytes: Vec<u8>,
    object: Option<Object>,
}

impl<'l> Draft<'l> {
    pub fn new(limits: &'l Limits) -> Self {
        Self { limits, kind: None, bytes: Vec::with_capacity(512), object: None }
    }

    /// `None` if it is empty.
    pub fn finish(self) -> Option<OwnedValue> {
        self.into_parts().map(|(kind, object)| OwnedValue::new(kind, object))
    }

    pub(super) fn into_parts(mut self) -> Option<(Kind, Object)> {
        // A long value keeps this allocation, so it must not keep the room that doubling left.
        if self.bytes.len() > 2048 {
            self.bytes = self.bytes.clone();
        }
        Some((self.kind?, self.object.unwrap_or(Object::Bytes(self.bytes))))
    }
}

impl Buffer for Draft<'_> {
    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    #[inline]
    fn splice(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8] {
        Buffer::splice(&mut self.bytes, range, new_len)
    }
}

impl Holder for Draft<'_> {
    #[inline]
    fn limits(&self) -> &Limits {
        self.limits
    }

    #[inline]
    fn kind(&self) -> Option<Kind> {
        self.kind
    }

    #[inline]
    fn value(&self) -> Option<Value<'_>> {
        Some(Value {
            kind: self.kind?,
            payload: self.object.as_ref().map_or(Payload::Bytes(&self.bytes), Payload::Object),
        })
    }

    #[inline]
    fn object_mut(&mut self) -> Option<&mut Object> {
        self.object.as_mut()
    }

    fn mark_changed(&mut self) {}

    fn set_bytes(&mut self, kind: Kind, bytes: &[u8]) {
        self.remove();
        self.kind = Some(kind);
        self.bytes.extend_from_slice(bytes);
    }

    fn set_object(&mut self, kind: Kind, object: Object) {
        self.remove();
        (self.kind, self.object) = (Some(kind), Some(object));
    }

    fn set_kind(&mut self, kind: Kind) {
        self.kind = Some(kind);
    }

    fn remove(&mut self) {
        (self.kind, self.object) = (None, None);
        self.bytes.clear();
    }

    fn reencode(&mut self, edit: impl FnOnce(&mut Self)) {
        edit(self);
    }
}
