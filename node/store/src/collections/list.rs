//! Lists.

use std::iter;
use std::ops::Range;

use super::chain::{self, Chain};
use super::check;
use super::chunks::{Chunk, Chunks};
use super::extent::{Extent, NodeLimit};
use super::holder::Holder;
use super::packed_list;
use crate::{Kind, Object, Payload, Value, WrongType};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    pub fn opposite(self) -> Self {
        if self == Self::Front { Self::Back } else { Self::Front }
    }

    /// The `count` indexes at this end of `len`.
    #[inline]
    pub fn range(self, len: usize, count: usize) -> Range<usize> {
        if self == Self::Front { 0..count } else { len - count..len }
    }

    /// The item at this end of `items`.
    #[inline]
    pub fn next<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        if self == Self::Front { items.next() } else { items.next_back() }
    }
}

#[derive(Clone, Copy)]
pub struct ListRef<'a>(Form<'a>);

#[derive(Clone, Copy)]
enum Form<'a> {
    Packed(Extent, &'a [u8]),
    Chunks(&'a Chunks),
}

impl<'a> ListRef<'a> {
    #[inline]
    pub fn open(value: Option<Value<'a>>) -> Result<Self, WrongType> {
        check(value.map(|value| value.kind), &[Kind::List]).map(|()| Self::new(value))
    }

    #[inline]
    pub(super) fn new(value: Option<Value<'a>>) -> Self {
        Self(match value.map(|value| value.payload) {
            Some(Payload::Bytes(bytes)) => {
                let (extent, chain) = packed_list::read(bytes);
                Form::Packed(extent, chain)
            }
            Some(Payload::Object(Object::Chunks(chunks))) => Form::Chunks(chunks),
            _ => Form::Packed(Extent::default(), &chain::EMPTY),
        })
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.0 {
            Form::Packed(extent, _) => extent.len(),
            Form::Chunks(chunks) => chunks.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn encoding(self) -> &'static str {
        match self.0 {
            Form::Packed(..) => "listpack",
            Form::Chunks(_) => "quicklist",
        }
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        match self.0 {
            Form::Packed(extent, bytes) => Chain::new(bytes, extent.len()).get(index),
            Form::Chunks(chunks) => chunks.get(index),
        }
    }

    /// The element at `end`.
    pub fn peek(self, end: End) -> Option<&'a [u8]> {
        self.get(if end == End::Front { 0 } else { self.len().checked_sub(1)? })
    }

    #[inline]
    pub fn range(self, range: Range<usize>) -> impl DoubleEndedIterator<Item = &'a [u8]> + Clone {
        let (head, middle, tail) = match self.0 {
            Form::Packed(extent, bytes) => {
                (Chain::new(bytes, extent.len()).range(range), Default::default(), Chain::default())
            }
            Form::Chunks(chunks) => chunks.span(range),
        };
        head.chain(middle.flat_map(Chunk::chain)).chain(tail)
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = &'a [u8]> + Clone {
        self.range(0..self.len())
    }
}

pub struct ListMut<'h, H>(pub(super) &'h mut H);

impl<'h, H: Holder> ListMut<'h, H> {
    #[inline]
    pub fn open(holder: &'h mut H) -> Result<Self, WrongType> {
        check(holder.kind(), &[Kind::List]).map(|()| Self(holder))
    }

    #[inline]
    pub fn view(&self) -> ListRef<'_> {
        ListRef::new(self.0.value())
    }

    /// Adds `elements` at `end`, one after the other, and returns the new length.
    #[inline]
    pub fn push<'e>(&mut self, end: End, elements: impl DoubleEndedIterator<Item = &'e [u8]> + Clone) -> usize {
        self.0.create_if_missing(Kind::List, &packed_list::EMPTY);
        if self.expect(elements.clone()) {
            return packed_list::edit(self.0, |extent, chain| {
                match end {
                    End::Front => extent.replace(chain, 0..0, elements.rev(), |_| ()),
                    End::Back => extent.replace(chain, extent.len()..extent.len(), elements, |_| ()),
                }
                extent.len()
            });
        }
        let limit = self.limit();
        let chunks = self.chunks().expect("a list that is not packed is in chunks");
        elements.for_each(|element| chunks.push(end, element, limit));
        chunks.len()
    }

    /// Removes `count` elements, which the list has, and shows each to `leaving`, from `end` inwards.
    #[inline]
    pub fn pop(&mut self, end: End, count: usize, mut leaving: impl FnMut(&[u8])) {
        self.remove_end(end, count, |mut chain| {
            while let Some(element) = end.next(&mut chain) {
                leaving(element);
            }
        });
        self.settle();
    }

    /// Moves the element at `from`, which the caller has copied into `element`, to `to`.
    pub fn rotate(&mut self, from: End, to: End, element: &[u8]) {
        self.remove_end(from, 1, |_| ());
        self.push(to, iter::once(element));
        self.settle();
    }

    /// Removes everything outside `range`.
    pub fn trim(&mut self, range: Range<usize>) {
        if range.is_empty() {
            return self.0.remove();
        }
        self.0.mark_changed();
        self.remove_end(End::Back, self.view().len() - range.end, |_| ());
        self.remove_end(End::Front, range.start, |_| ());
        self.settle();
    }

    #[inline]
    fn remove_end(&mut self, end: End, count: usize, leaving: impl FnMut(Chain<'_>)) {
        if count == 0 {
            return;
        }
        match self.chunks() {
            Some(chunks) => chunks.pop(end, count, leaving),
            None => packed_list::edit(self.0, |extent, chain| {
                extent.replace(chain, end.range(extent.len(), count), iter::empty(), leaving);
            }),
        }
    }

    /// Overwrites the element at `index`, which exists. Call `expect` first.
    pub fn set(&mut self, index: usize, element: &[u8]) {
        let limit = self.limit();
        match self.chunks() {
            Some(chunks) => chunks.set(index, element, limit),
            None => self.replace_packed(index..index + 1, element),
        }
        self.settle();
    }

    /// Inserts `element` on the `side` of the one at `pivot`. Call `expect` first.
    pub fn insert(&mut self, pivot: usize, side: End, element: &[u8]) {
        let (limit, index) = (self.limit(), pivot + usize::from(side == End::Back));
        match self.chunks() {
            Some(chunks) => chunks.insert(pivot, side, element, limit),
            None => self.replace_packed(index..index, element),
        }
    }

    /// Removes up to `most` copies of `element`, those nearest `end` first, and returns how many.
    pub fn remove_equal(&mut self, end: End, most: usize, element: &[u8]) -> usize {
        let removed = match self.view().0 {
            Form::Packed(extent, _) if extent.len() > 0 => {
                packed_list::edit(self.0, |extent, chain| extent.remove_equal(chain, end, most, element))
            }
            _ => chunks_of(self.0).map_or(0, |chunks| chunks.remove_equal(end, most, element)),
        };
        if removed > 0 {
            self.0.mark_changed();
            self.settle();
        }
        removed
    }

    /// Leaves the packed form if it has no room for `elements`. Redis does so even if they then go unused.
    /// Says whether the list is still packed.
    #[inline]
    pub fn expect<'e>(&mut self, elements: impl Iterator<Item = &'e [u8]>) -> bool {
        let Form::Packed(extent, bytes) = self.view().0 else { return false };
        let expected = extent + Extent::estimate(elements);
        let fits = self.limit().holds(expected) && expected.len() <= packed_list::MAX_LEN;
        if !fits {
            let chunks = Chunks::from_chain(bytes, extent);
            self.0.reencode(|holder| holder.set_object(Kind::List, Object::Chunks(chunks)));
        }
        fits
    }

    /// Gives up the room that a packed list keeps for more elements.
    pub(super) fn shrink_to_fit(&mut self) {
        if let Form::Packed(extent @ Extent { len: 1.., .. }, chain) = self.view().0 {
            self.0.set_bytes(Kind::List, &packed_list::pack(extent, chain));
        }
    }

    /// Deletes a list that has become empty, and packs one that has become small.
    #[inline]
    fn settle(&mut self) {
        let list = self.view();
        if list.is_empty() {
            self.0.remove();
        } else if let Form::Chunks(chunks) = list.0
            && let Some((bytes, extent)) = chunks.only_chain()
            && self.limit().is_half_full(extent)
        {
            self.0.set_bytes(Kind::List, &packed_list::pack(extent, bytes));
        }
    }

    fn replace_packed(&mut self, range: Range<usize>, element: &[u8]) {
        packed_list::edit(self.0, |extent, chain| extent.replace(chain, range, iter::once(element), |_| ()));
    }

    /// For an edit that is certain to change something.
    #[inline]
    fn chunks(&mut self) -> Option<&mut Chunks> {
        self.0.mark_changed();
        chunks_of(self.0)
    }

    #[inline]
    fn limit(&self) -> NodeLimit {
        NodeLimit::new(self.0.limits().list_size)
    }
}

#[inline]
fn chunks_of(holder: &mut impl Holder) -> Option<&mut Chunks> {
    if let Object::Chunks(chunks) = holder.object_mut()? { Some(chunks) } else { None }
}
