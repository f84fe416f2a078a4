#include "loader/binder.h"

#include <algorithm>

namespace elfspace::loader {

using reloc::Choice;
using reloc::Use;
using reloc::Value;

Binder::Binder(const Scope& scope, std::span<Module* const> fresh, bool lazy,
               UniqueSymbols& new_unique, LoadLock& lock, const Tracer& tracer)
    : scope_{scope},
      fresh_{fresh},
      lazy_{lazy},
      new_unique_{new_unique},
      lock_{lock},
      tracer_{tracer} {
  const auto runtime = SpecialNames::get().runtime();
  providers_.reserve(scope.size() + runtime.size());
  for (const Module* module : scope) {
    providers_.push_back(&module->provider);
    shares_libstdcxx_ |= shares_libstdcxx(*module);
  }
  for (const Provider& provider : runtime) providers_.push_back(&provider);
  for (size_t i = 0; i < providers_.size(); ++i) positions_.emplace(providers_[i], i);
  last_bound_by_.resize(providers_.size());

  made_.key = plan_key();
  made_.choices.resize(fresh.size());
  if (!made_.key.empty()) replayed_ = reloc::recall_plan(made_.key);
  if (replayed_ == nullptr) build_index_if_worthwhile();
}

// All that look_up() depends on. Options, unique symbols and the host's meaning of a symbol are
// applied afterwards, on every load. Empty if a file might change unnoticed.
std::vector<uint64_t> Binder::plan_key() const {
  std::vector<uint64_t> key{scope_.size(), fresh_.size(), lazy_};
  for (const Module* module : scope_) {
    key.push_back(address_of(module->provider.host));
    if (module->provider.host != nullptr) continue;
    if (!module->file->settled || module->is_shared()) return {};
    key.insert(key.end(), module->file->stamp.begin(), module->file->stamp.end());
  }
  for (const Module* module : fresh_) {
    key.push_back(positions_.at(&module->provider));
    key.push_back(module->needed.size());
    for (const Module::Need& need : module->needed)
      key.push_back(address_of(need.module->provider.host));
  }
  return key;
}

// Indexing a symbol costs about as much as asking three libraries for one, and a lookup asks half
// of the scope on average.
void Binder::build_index_if_worthwhile() {
  size_t lookups = 0;
  for (const Module* module : fresh_) {
    const elf::Relocations& tables = module->object().relocations;
    lookups += tables.general.size() + (lazy_ ? 0 : tables.plt.size());
  }
  size_t symbols = 0;
  for (const Module* module : scope_) symbols += module->object().symbols.rough_count();
  if (lookups * (scope_.size() / 2) < 3 * symbols) return;

  std::vector<const elf::SymbolTable*> tables;
  tables.reserve(scope_.size());
  for (const Module* module : scope_) tables.push_back(&module->object().symbols);
  index_.emplace(tables);
}

Result<reloc::Remainder> Binder::relocate(size_t number, reloc::Target& target) {
  number_ = number;
  referrer_ = fresh_[number];
  own_position_ = positions_.at(&referrer_->provider);
  symbolic_ = referrer_->object().is_symbolic();
  return reloc::apply_symbolic(target, *this, lazy_ ? referrer_ : nullptr);
}

void Binder::remember_plan() {
  if (replayed_ == nullptr && !made_.key.empty()) reloc::remember_plan(std::move(made_));
}

Result<Value> Binder::bind(uint32_t index, Use use) {
  const Elf64_Sym* symbol = referrer_->object().symbols.at(index);
  if (symbol == nullptr) {
    return damaged("has a relocation for symbol ", index, ", which is outside its symbol table");
  }
  if (binds_to_itself(*symbol)) {
    if (symbol->st_shndx == SHN_UNDEF) {
      return damaged("has a relocation for symbol ", index,
                     ", which is local but undefined; is it half written?");
    }
    return value_of({&referrer_->provider, symbol}, use, nullptr, 0);
  }

  const Options& options = referrer_->space.options;
  if (options.has_symbol_rules()) {
    const elf::Query query = TRY(query_for(*symbol));
    const Value value = TRY(apply_symbol_options(options, query, use, &lock_));
    if (value.kind != Value::Kind::absent) {
      trace(*symbol, nullptr,
            options.overrides.contains(query.name) ? "an override" : "a host export");
      return value;
    }
  }

  const Choice choice = TRY(choice_for(index, *symbol));
  if (choice.provider == Choice::nowhere) return bind_missing(*symbol, use);
  const Definition definition = settle(choice);
  trace(*symbol, definition.provider, {});
  return value_of(definition, use, referrer_, choice.stand_in);
}

Result<elf::Query> Binder::query_for(const Elf64_Sym& symbol) const {
  const elf::SymbolTable& symbols = referrer_->object().symbols;
  const char* name = symbols.name_of(symbol);
  if (name == nullptr) return damaged("a symbol's name lies outside its string table");
  return elf::Query{name, symbols.version_of(symbol)};
}

Result<Choice> Binder::choice_for(uint32_t index, const Elf64_Sym& symbol) {
  if (replayed_ != nullptr) {
    const std::vector<Choice>& known = replayed_->choices[number_];
    if (index < known.size() && known[index].provider != Choice::undecided) return known[index];
  }
  // Most symbols are the library's own. Where it comes first, it wins without the name being read.
  const auto hash = referrer_->object().symbols.stored_hash(index);
  if (hash && elf::is_exported(symbol) && elf::binding_of(symbol) != STB_GNU_UNIQUE &&
      !SpecialNames::get().may_include(*hash) &&
      (own_position_ == 0 || symbolic_ ||
       (index_ && index_->first_candidate(*hash) == own_position_))) {
    const Choice own{static_cast<uint16_t>(Choice::first_position + own_position_), 0, index};
    if (own_position_ == 0 || symbolic_) return own;  // as quick to decide again as to recall
    return record(index, own);
  }
  const std::vector<Choice>& made = made_.choices[number_];
  if (index < made.size() && made[index].provider != Choice::undecided) return made[index];
  return record(index, TRY(look_up(symbol)));
}

Choice Binder::record(uint32_t index, Choice choice) {
  std::vector<Choice>& made = made_.choices[number_];
  if (index >= made.size()) made.resize(index + 1);
  return made[index] = choice;
}

Result<Choice> Binder::look_up(const Elf64_Sym& symbol) const {
  const elf::Query query = TRY(query_for(symbol));
  Lookup lookup{referrer_, query, shares_libstdcxx_};
  size_t position = own_position_;
  if (!lookup.decided() && !(symbolic_ && lookup.offer(*referrer_))) {
    position = index_ ? index_->first_candidate(query.hash >> 1) : 0;
    while (position < scope_.size() && !lookup.offer(*scope_[position])) ++position;
  }
  const Definition found = lookup.result(elf::binding_of(symbol) == STB_WEAK);
  if (!found) return Choice{Choice::nowhere};
  if (providers_[position] != found.provider) position = positions_.at(found.provider);
  return Choice{static_cast<uint16_t>(Choice::first_position + position), lookup.stand_in(),
                found.provider->object->symbols.index_of(*found.symbol)};
}

// Applies what the namespace adds to a choice: its unique symbols, and the edge to the provider.
Definition Binder::settle(Choice choice) {
  const size_t position = choice.provider - Choice::first_position;
  const Provider* provider = providers_[position];
  const Definition definition{provider, provider->object->symbols.at(choice.symbol)};
  if (is_unique(definition)) {
    const std::string_view name = name_of(definition);
    const StateLock lock;
    const UniqueSymbols& known = referrer_->space.unique_symbols;
    const auto entry = known.find(name);
    const Definition chosen = entry != known.end()
                                  ? entry->second
                                  : new_unique_.try_emplace(name, definition).first->second;
    Module& definer = *chosen.provider->module;
    if (definer.state.load() == Module::State::loading) definer.nodelete = true;
    referrer_->add_binding(definer);
    return chosen;
  }
  if (std::exchange(last_bound_by_[position], referrer_) != referrer_ &&
      provider->module != nullptr) {
    referrer_->add_binding(*provider->module);
  }
  return definition;
}

Result<Value> Binder::bind_missing(const Elf64_Sym& symbol, Use use) {
  const elf::Query query = TRY(query_for(symbol));
  const Value value = sanitizer_value(query, use);
  if (value.kind != Value::Kind::absent) {
    trace(symbol, nullptr, "the host's sanitizer runtime");
  } else if (elf::binding_of(symbol) == STB_WEAK) {
    trace(symbol, nullptr, "nothing, being weak");
  } else if (!tracer_.carries_on()) {
    return undefined_symbol(query);
  } else if (reported_.emplace(referrer_, &symbol).second) {
    Failure failure = undefined_symbol(query);
    failure.message.insert(0, referrer_->path + ": ");
    tracer_.error(failure, subject_of(symbol));
  }
  return value;
}

Subject Binder::subject_of(const Elf64_Sym& symbol) const {
  const elf::SymbolTable& symbols = referrer_->object().symbols;
  const char* name = symbols.name_of(symbol);
  const elf::Version* version = symbols.version_of(symbol);
  return {name != nullptr ? name : "", version != nullptr ? version->name : nullptr,
          referrer_->path.c_str()};
}

void Binder::trace(const Elf64_Sym& symbol, const Provider* provider,
                   std::string_view outcome) const {
  if (!tracer_.wants(ELFSPACE_EVENT_BINDING)) return;
  tracer_.binding(subject_of(symbol), provider != nullptr ? provider->path().c_str() : nullptr,
                  outcome);
}

}  // namespace elfspace::loader
