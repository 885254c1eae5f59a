//! Changing one key. Every change first saves the old entry for a snapshot that still needs it.

use std::ops::Range;
use std::sync::Arc;

use super::{Db, Found, GROUP};
use crate::entry::{ACCESS, HAS_DEADLINE, Header, KEY_LEN, KIND, MARK, VALUE_LEN, max_inline_value};
use crate::{Access, Entry, Key, Kind, Limits, Object, OwnedValue, Payload, UnixMillis, Value};

const EXISTS: &str = "the caller has checked that the key exists";

/// A key that is open for changing, whether it exists or not.
pub struct EntryMut<'a> {
    db: &'a mut Db,
    key: Key<'a>,
    found: Option<Found>,
    limits: &'a Limits,
    /// A copy of the entry's header, or for a missing key only the use record that it would get.
    header: Header,
    changed: bool,
}

impl<'a> EntryMut<'a> {
    #[inline(always)]
    pub(super) fn new(
        db: &'a mut Db,
        key: Key<'a>,
        found: Option<Found>,
        limits: &'a Limits,
        access: impl FnOnce(Option<Access>) -> Access,
    ) -> Self {
        let stored = found.map_or(Header::default(), |found| Header::read(db.cells.slab.cell(found.handle)));
        let mut entry = Self {
            db,
            key,
            found,
            limits,
            header: stored.with(ACCESS, access(found.map(|_| stored.access())) as usize),
            changed: false,
        };
        if found.is_some() && entry.header != stored {
            entry.header.write(entry.cell_mut());
        }
        entry
    }

    #[inline]
    pub fn key(&self) -> Key<'a> {
        self.key
    }

    #[inline]
    pub fn limits(&self) -> &'a Limits {
        self.limits
    }

    #[inline]
    pub fn exists(&self) -> bool {
        self.found.is_some()
    }

    /// Whether anything was written. Every method that writes says so, except [`EntryMut::object_mut`].
    #[inline]
    pub fn is_changed(&self) -> bool {
        self.changed
    }

    #[inline]
    pub fn mark_changed(&mut self) {
        self.changed = true;
    }

    /// Makes an edit that leaves the value the same to clients, and so does not count as a change.
    pub fn reencode(&mut self, edit: impl FnOnce(&mut Self)) {
        let changed = self.changed;
        edit(self);
        self.changed = changed;
    }

    #[inline(always)]
    pub fn entry(&self) -> Option<Entry<'_>> {
        self.found.map(|found| self.db.read(found))
    }

    #[inline(always)]
    pub fn value(&self) -> Option<Value<'_>> {
        let cells = &self.db.cells;
        Some(self.header.value(cells.slab.cell(self.found?.handle), |id| cells.objects.get(id)))
    }

    #[inline(always)]
    pub fn kind(&self) -> Option<Kind> {
        self.found.and(Kind::from_code(self.header.get(KIND) as u8))
    }

    #[inline(always)]
    pub fn deadline(&self) -> Option<UnixMillis> {
        self.db.deadline(self.found.filter(|_| self.header.get(HAS_DEADLINE) == 1)?)
    }

    /// The value's plain bytes; none for a missing key or an object.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        if let Some(Value { payload: Payload::Bytes(bytes), .. }) = self.value() { bytes } else { &[] }
    }

    /// The value's object; `None` for a missing key or plain bytes.
    #[inline]
    pub fn object(&self) -> Option<&Object> {
        if let Payload::Object(object) = self.value()?.payload { Some(object) } else { None }
    }

    /// As [`EntryMut::object`]. Call [`EntryMut::mark_changed`] after changing it.
    #[inline]
    pub fn object_mut(&mut self) -> Option<&mut Object> {
        self.object()?;
        let id = self.open()?.1?;
        Some(Arc::make_mut(self.db.cells.objects.get_mut(id)))
    }

    /// The plain bytes of a key that exists.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.changed = true;
        match self.open().expect(EXISTS) {
            (_, Some(id)) => self.long_bytes(id),
            (header, None) => &mut self.cell_mut()[header.value_range()],
        }
    }

    /// Replaces `range` of the plain bytes of a key that exists by `new_len` unspecified bytes, and returns the
    /// *whole* value for the caller to fill them in.
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8] {
        self.changed = true;
        let (header, object) = self.open().expect(EXISTS);
        let old_len = header.get(VALUE_LEN);
        if object.is_some() || old_len - range.len() + new_len > max_inline_value(self.key.bytes) {
            return self.splice_long(range, new_len);
        }
        let resized = header.with(VALUE_LEN, old_len - range.len() + new_len);
        let (start, old_end) = (header.value_range().start, header.size());
        let (kept, tail) = (0..start + range.start, start + range.end..old_end);
        let cell = self.reshape(resized, self.deadline(), kept, tail);
        &mut cell[resized.value_range()]
    }

    /// Sets the value to plain bytes, and keeps the deadline.
    #[inline]
    pub fn set_bytes(&mut self, kind: Kind, bytes: &[u8]) {
        self.put_bytes(kind, bytes, self.deadline());
    }

    /// Sets the value to an object, and keeps the deadline.
    pub fn set_object(&mut self, kind: Kind, object: Object) {
        self.store(OwnedValue::new(kind, object), self.deadline());
    }

    /// Sets the value and the deadline.
    #[inline]
    pub fn put_bytes(&mut self, kind: Kind, bytes: &[u8], deadline: Option<UnixMillis>) {
        if bytes.len() > max_inline_value(self.key.bytes) {
            return self.put_long_bytes(kind, bytes, deadline);
        }
        self.overwrite(kind, bytes.len(), deadline).copy_from_slice(bytes);
    }

    /// Reuses the old value's memory if that fits, which spares the system's zeroing of new pages.
    fn put_long_bytes(&mut self, kind: Kind, bytes: &[u8], deadline: Option<UnixMillis>) {
        let snug = bytes.len()..=bytes.len() + bytes.len() / 8;
        let old = self.open().and_then(|(_, id)| Arc::get_mut(self.db.cells.objects.get_mut(id?)));
        let mut buffer = match old {
            Some(Object::Bytes(old)) if snug.contains(&old.capacity()) => std::mem::take(old),
            _ => Vec::with_capacity(bytes.len()),
        };
        buffer.clear();
        buffer.extend_from_slice(bytes);
        self.store(OwnedValue::new(kind, Object::Bytes(buffer)), deadline);
    }

    /// Sets the value and the deadline.
    pub fn put(&mut self, value: OwnedValue, deadline: Option<UnixMillis>) {
        self.store(value, deadline);
        self.note_field_deadlines();
    }

    fn store(&mut self, value: OwnedValue, deadline: Option<UnixMillis>) {
        match value.value().payload {
            Payload::Bytes(bytes) if bytes.len() <= max_inline_value(self.key.bytes) => {
                self.put_bytes(value.kind, bytes, deadline);
            }
            _ => {
                let id = self.db.cells.objects.insert(value.object);
                self.overwrite(value.kind, VALUE_LEN.max(), deadline).copy_from_slice(&id.to_le_bytes());
            }
        }
    }

    /// Ends an edit that may have moved a hash with field deadlines, or brought one forward.
    pub(crate) fn note_field_deadlines(&mut self) {
        if let Some(found) = self.found {
            self.db.note_field_deadlines(found.handle);
        }
    }

    /// Changes how the value of a key that exists is to be read.
    pub fn set_kind(&mut self, kind: Kind) {
        self.changed = true;
        let (header, _) = self.open().expect(EXISTS);
        self.count_kind(header.kind(), -1);
        self.count_kind(kind, 1);
        self.stamp(header.with(KIND, kind as usize), None);
    }

    /// Sets the use record of a key that exists.
    pub fn set_access(&mut self, access: Access) {
        self.stamp(self.header.with(ACCESS, access as usize), None);
    }

    /// Sets or clears the deadline of a key that exists.
    pub fn set_deadline(&mut self, deadline: Option<UnixMillis>) {
        self.changed = true;
        let (header, _) = self.open().expect(EXISTS);
        self.count_deadline(self.deadline(), deadline);
        let new = header.with(HAS_DEADLINE, deadline.is_some().into());
        self.reshape(new, deadline, 0..0, header.key_range().start..header.size());
        self.note_field_deadlines();
    }

    /// Deletes the key, and says whether it existed.
    #[inline]
    pub fn remove(&mut self) -> bool {
        let Some((header, object)) = self.open() else { return false };
        self.changed = true;
        self.count_deadline(self.deadline(), None);
        self.count_kind(header.kind(), -1);
        let long_key = header.key_object(self.cell_mut());
        [object, long_key].into_iter().flatten().for_each(|id| self.drop_object(id));
        let (found, table, db) = (self.found.take().expect(EXISTS), self.db.table_of(self.key.slot), &mut *self.db);
        db.cells.slab.free(found.handle);
        db.tables[table].index.remove(self.key.hash, found.position, &db.cells);
        db.group_lens[table / GROUP] -= 1;
        db.len -= 1;
        true
    }

    /// Deletes the key, and returns its value.
    pub fn take(&mut self) -> Option<OwnedValue> {
        let value = self.db.share(self.found?);
        self.remove();
        // The caller keeps the object, and a second reference would make its next change copy it.
        self.db.garbage.pop_if(|object| Arc::ptr_eq(object, &value.object));
        Some(value)
    }

    /// Readies the entry for a change, and returns its header and the number of its object.
    #[inline(always)]
    fn open(&mut self) -> Option<(Header, Option<u32>)> {
        let handle = self.found?.handle;
        if self.db.is_in_snapshot() {
            self.db.preserve(self.db.table_of(self.key.slot), handle);
            self.header = Header::read(self.db.cells.slab.cell(handle));
        }
        let object = self.header.has_value_object().then(|| self.header.value_object(self.db.cells.slab.cell(handle)));
        Some((self.header, object.flatten()))
    }

    #[inline(always)]
    fn cell_mut(&mut self) -> &mut [u8] {
        self.db.cells.slab.cell_mut(self.found.expect(EXISTS).handle)
    }

    /// Drops any old value, and returns room for a new one. `value_len` goes into the header as it is.
    #[inline]
    fn overwrite(&mut self, kind: Kind, value_len: usize, deadline: Option<UnixMillis>) -> &mut [u8] {
        self.changed = true;
        self.count_deadline(self.deadline(), deadline);
        self.count_kind(kind, 1);
        let describe = |header: Header| {
            header.with(KIND, kind as usize).with(VALUE_LEN, value_len).with(HAS_DEADLINE, deadline.is_some().into())
        };
        let Some((old, object)) = self.open() else { return self.create(describe(Header::default()), deadline) };
        if let Some(id) = object {
            self.drop_object(id);
        }
        self.count_kind(old.kind(), -1);
        let new = describe(old);
        let (key, value) = (old.key_range(), new.value_range());
        let cell = self.move_parts(new, deadline, [(key, new.key_range().start)]);
        &mut cell[value]
    }

    #[inline]
    fn create(&mut self, header: Header, deadline: Option<UnixMillis>) -> &mut [u8] {
        let (key, table, db) = (self.key, self.db.table_of(self.key.slot), &mut *self.db);
        let header = header
            .with(KEY_LEN, key.bytes.len().min(KEY_LEN.max()))
            .with(MARK, db.tables[table].mark.into())
            .with(ACCESS, self.header.get(ACCESS));
        let handle = db.cells.slab.allocate(header.size());
        let position = db.tables[table].index.insert(key.hash, handle, &db.cells);
        db.group_lens[table / GROUP] += 1;
        db.len += 1;
        self.found = Some(Found { position, handle });
        let long_key = (key.bytes.len() >= KEY_LEN.max())
            .then(|| db.cells.objects.insert(Arc::new(Object::Bytes(key.bytes.to_vec()))).to_le_bytes());
        let cell = self.stamp(header, deadline);
        cell[header.key_range()].copy_from_slice(long_key.as_ref().map_or(key.bytes, |id| id));
        &mut cell[header.value_range()]
    }

    /// Keeps the bytes at `front` where they are, and moves those at `back` to the new end of the entry.
    #[inline]
    fn reshape(
        &mut self,
        new: Header,
        deadline: Option<UnixMillis>,
        front: Range<usize>,
        back: Range<usize>,
    ) -> &mut [u8] {
        let back_at = new.size() - back.len();
        self.move_parts(new, deadline, [(front, 0), (back, back_at)])
    }

    /// Gives the entry a new header, and a new cell if its size calls for one. Each part goes to the offset beside it.
    #[inline(always)]
    fn move_parts<const N: usize>(
        &mut self,
        new: Header,
        deadline: Option<UnixMillis>,
        parts: [(Range<usize>, usize); N],
    ) -> &mut [u8] {
        let (found, table) = (self.found.as_mut().expect(EXISTS), self.db.table_of(self.key.slot));
        let slab = &mut self.db.cells.slab;
        if slab.suits(found.handle, new.size()) {
            for (part, at) in parts.into_iter().filter(|(part, at)| part.start != *at) {
                slab.cell_mut(found.handle).copy_within(part, at);
            }
        } else {
            let handle = slab.allocate(new.size());
            let [from, to] = slab.pair_mut([found.handle, handle]);
            parts.into_iter().for_each(|(part, at)| to[at..][..part.len()].copy_from_slice(&from[part]));
            slab.free(std::mem::replace(&mut found.handle, handle));
            self.db.tables[table].index.replace(found.position, handle);
        }
        self.stamp(new, deadline)
    }

    #[inline(always)]
    fn stamp(&mut self, header: Header, deadline: Option<UnixMillis>) -> &mut [u8] {
        if let Some(deadline) = deadline {
            self.db.cells.slab.note_deadline(self.found.expect(EXISTS).handle, deadline);
            Header::write_deadline(self.cell_mut(), deadline);
        }
        self.header = header;
        let cell = self.cell_mut();
        header.write(cell);
        cell
    }

    /// A splice whose bytes are out of line before it, after it, or both.
    fn splice_long(&mut self, range: Range<usize>, new_len: usize) -> &mut [u8] {
        let (header, object) = self.open().expect(EXISTS);
        let mut bytes = match object {
            Some(id) => std::mem::take(self.long_bytes(id)),
            None => self.bytes().to_vec(),
        };
        let (old_len, len) = (bytes.len(), bytes.len() - range.len() + new_len);
        if len > bytes.capacity() {
            bytes.reserve_exact(crate::memory::allocation_for(len) - old_len);
        }
        bytes.resize(len.max(old_len), 0);
        bytes.copy_within(range.end..old_len, range.start + new_len);
        bytes.truncate(len);
        if len < bytes.capacity() / 2 {
            bytes.shrink_to_fit();
        }
        match object {
            // Well short of the limit, so that a value near it does not move back and forth.
            Some(id) if len > max_inline_value(self.key.bytes) / 2 => *self.long_bytes(id) = bytes,
            _ => self.set_object(header.kind(), Object::Bytes(bytes)),
        }
        self.bytes_mut()
    }

    fn long_bytes(&mut self, id: u32) -> &mut Vec<u8> {
        let object = Arc::make_mut(self.db.cells.objects.get_mut(id));
        if let Object::Excerpt(excerpt) = object {
            *object = Object::Bytes(excerpt.to_vec());
        }
        match object {
            Object::Bytes(bytes) => bytes,
            _ => unreachable!("the caller has checked that the value is plain bytes"),
        }
    }

    fn drop_object(&mut self, id: u32) {
        let object = self.db.cells.objects.remove(id);
        if object.is_heavy() {
            self.db.garbage.push(object);
        }
    }

    #[inline(always)]
    fn count_kind(&mut self, kind: Kind, change: isize) {
        if kind.is_counted() {
            let count = &mut self.db.kind_counts[kind as usize];
            *count = count.wrapping_add_signed(change);
        }
    }

    #[inline(always)]
    fn count_deadline(&mut self, old: Option<UnixMillis>, new: Option<UnixMillis>) {
        if old != new {
            self.db.deadline_count = self.db.deadline_count + usize::from(new.is_some()) - usize::from(old.is_some());
            self.db.deadline_sum += i128::from(new.unwrap_or(0)) - i128::from(old.unwrap_or(0));
        }
    }
}
