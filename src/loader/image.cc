#include "loader/image.h"

#include <sys/mman.h>

#include <cstring>

#include "arch/arch.h"

namespace elfspace::loader {
namespace {

using elf::Segment;

// Spelled out, as older C libraries lack the names.
constexpr uint32_t pt_gnu_property = 0x6474e553;
constexpr int madv_populate_write = 23;

uint64_t page_down(uint64_t address) { return align_down(address, page_size()); }
uint64_t page_up(uint64_t address) { return align_up(address, page_size()); }

// Then one call can both reserve the whole extent and map the first segment.
bool is_plain(const elf::Layout& layout, size_t spare) {
  const Segment& first = layout.segments().front();
  return spare == 0 && layout.alignment() <= page_size() && !first.contents.empty() &&
         (first.flags & PF_W) == 0;
}

}  // namespace

Result<Image> Image::map(const elf::Layout& layout, int descriptor, size_t spare) {
  Image image;
  image.layout_ = &layout;
  if (const Elf64_Phdr* note = layout.find(pt_gnu_property)) {
    const Bytes bytes = layout.bytes_from(elf::Vaddr{note->p_vaddr});
    image.extra_code_protection_ =
        arch::code_protection(bytes.first(std::min<size_t>(bytes.size(), note->p_filesz)));
  }
  TRY(image.reserve(descriptor, spare));

  const bool plain = is_plain(layout, spare);
  const Segment& first = layout.segments().front();
  uintptr_t mapped_to = image.start();
  for (const Segment& segment : layout.segments()) {
    const uintptr_t start = page_down(image.address(segment.memory.start));
    if (plain && start > mapped_to) TRY(protect(mapped_to, start - mapped_to, PROT_NONE));
    const bool like_first = segment.flags == first.flags && start >= mapped_to &&
                            raw(segment.memory.start) - raw(segment.offset) ==
                                raw(first.memory.start) - raw(first.offset);
    TRY(image.map_segment(segment, descriptor, plain && like_first));
    mapped_to = page_up(image.bias_ + segment.memory.end());
  }
  return image;
}

Status Image::reserve(int descriptor, size_t spare) {
  const elf::Range extent = layout_->extent();
  if (is_plain(*layout_, spare)) {
    const Segment& first = layout_->segments().front();
    mapping_ = TRY(Mapping::create(extent.size, protection_of(first), descriptor,
                                   page_down(raw(first.offset))));
    bias_ = mapping_.start() - raw(extent.start);
    return {};
  }
  const size_t size = extent.size + page_up(spare);
  const uint64_t alignment = std::max<uint64_t>(layout_->alignment(), page_size());
  mapping_ = TRY(Mapping::create(size + alignment - page_size(), PROT_NONE));
  bias_ = align_up(mapping_.start() - raw(extent.start), alignment);
  return mapping_.shrink(address(extent.start), address(extent.start) + size);
}

Status Image::map_segment(const Segment& segment, int descriptor, bool already_mapped) const {
  const int protection = protection_of(segment);
  const uintptr_t start = address(segment.memory.start);
  const uintptr_t file_end = start + segment.contents.size();
  const uintptr_t end = start + segment.memory.size;
  uintptr_t zeros_from = page_down(start);

  if (!segment.contents.empty()) {
    zeros_from = page_up(file_end);
    if (!already_mapped) {
      TRY(map_over(page_down(start), zeros_from - page_down(start), protection, descriptor,
                   page_down(raw(segment.offset))));
    }
    // The rest of the last file page holds whatever follows in the file.
    if (const size_t tail = std::min(end, zeros_from) - file_end; tail != 0) {
      const bool writable = (segment.flags & PF_W) != 0;
      if (!writable) TRY(protect(page_down(file_end), page_size(), PROT_READ | PROT_WRITE));
      std::memset(to_pointer(file_end), 0, tail);
      if (!writable) TRY(protect(page_down(file_end), page_size(), protection));
    }
  } else if (&segment != layout_->segments().data() &&
             bias_ + (&segment - 1)->memory.end() > zeros_from &&
             (&segment - 1)->flags == segment.flags && (segment.flags & PF_W) != 0) {
    // Zeros that begin in the page where the data before them ends.
    zeros_from = page_up(start);
    std::memset(to_pointer(start), 0, std::min(end, zeros_from) - start);
  }
  if (end > zeros_from) TRY(map_over(zeros_from, page_up(end) - zeros_from, protection));
  return {};
}

int Image::protection_of(const Segment& segment) const {
  return ((segment.flags & PF_R) != 0 ? PROT_READ : 0) |
         ((segment.flags & PF_W) != 0 ? PROT_WRITE : 0) |
         ((segment.flags & PF_X) != 0 ? PROT_EXEC | extra_code_protection_ : 0);
}

Status Image::keep_spare(size_t size) { return mapping_.shrink(start(), end() + page_up(size)); }

// A kernel before 5.14 refuses, and the pages then fault in one by one.
void Image::prefault(std::span<const elf::Range> runs) const {
  for (const elf::Range& run : runs) {
    madvise(to_pointer(address(run.start)), run.size, madv_populate_write);
  }
}

// In ascending order, so that a page that two segments share ends up as it was mapped.
Status Image::protect_segments(bool writable) const {
  for (const Segment& segment : layout_->segments()) {
    const uintptr_t start = page_down(address(segment.memory.start));
    const size_t size = page_up(bias_ + segment.memory.end()) - start;
    if (!writable && (segment.flags & PF_X) != 0) arch::flush_code(start, size);
    TRY(protect(start, size, writable ? PROT_READ | PROT_WRITE : protection_of(segment)));
  }
  return {};
}

Status Image::protect_relro() const {
  const elf::Range relro = layout_->relro();
  return relro.size != 0 ? protect(address(relro.start), relro.size, PROT_READ) : Status{};
}

}  // namespace elfspace::loader
