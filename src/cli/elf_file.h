// An ELF file read through libelf, which checks every range against the file.
#pragma once

#include <gelf.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace elfspace::cli {

struct Section {
  std::string name;
  GElf_Shdr header;
  Elf_Scn* handle;
};

class ElfFile {
 public:
  // Returns nothing unless `path` is a readable, regular, 64-bit ELF file. Never blocks.
  static std::optional<ElfFile> open(const std::string& path);

  [[nodiscard]] Elf* handle() const { return elf_.get(); }
  [[nodiscard]] const std::vector<GElf_Phdr>& segments() const { return segments_; }
  // Empty if the file has no section table, or one that cannot be read.
  [[nodiscard]] const std::vector<Section>& sections() const { return sections_; }
  [[nodiscard]] const Section* section(std::string_view name) const;
  [[nodiscard]] std::string_view bytes() const;

  // The file's bytes from a link-time address to the end of its segment; empty if it is in none.
  [[nodiscard]] std::string_view bytes_at(GElf_Addr address) const;

 private:
  explicit ElfFile(Elf* elf);

  struct End {
    void operator()(Elf* elf) const { elf_end(elf); }
  };
  std::unique_ptr<Elf, End> elf_;
  std::vector<GElf_Phdr> segments_;
  std::vector<Section> sections_;
};

}  // namespace elfspace::cli
