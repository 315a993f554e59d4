#pragma once

#include <algorithm>
#include <boost/describe.hpp>
#include <boost/mp11/algorithm.hpp>
#include <optional>
#include <string>
#include <vector>

// Reflection: evidence types list their fields, so that serialization and redaction cannot miss one.
namespace hangtrap {

template <class T>
concept Record = boost::describe::has_describe_members<T>::value;
template <class T>
concept NamedEnum = boost::describe::has_describe_enumerators<T>::value;

template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <class T>
concept List = std::derived_from<T, std::vector<typename T::value_type>>;

template <class T>
using FieldsOf = boost::describe::describe_members<std::remove_const_t<T>, boost::describe::mod_public>;

/// `value` is a pointer to a member, or an enumerator.
template <auto value, class = decltype(value)>
struct StoredNameTag {};

/// Gives a member or an enumerator a name in JSON that differs from its C++ name. Use it in the namespace of
/// the type: HANGTRAP_STORED_NAME(&Type::member, "key") or HANGTRAP_STORED_NAME(Enum::enumerator,
/// "spelling").
#define HANGTRAP_STORED_NAME(value, name)                                        \
  constexpr std::string_view get_stored_name(::hangtrap::StoredNameTag<value>) { \
    return name;                                                                 \
  }

template <auto value>
constexpr std::string_view resolve_stored_name(std::string_view declared_name) {
  if constexpr (requires { get_stored_name(StoredNameTag<value>{}); }) {
    return get_stored_name(StoredNameTag<value>{});
  } else {
    return declared_name;
  }
}

/// Never defined; only used to deduce a field's type.
template <class Field, class T>
Field make_field_value(Field T::*);

/// True if aggregate T can be initialized from the values of the listed fields, but not from one more.
template <class T, template <class...> class FieldList, class... Field>
constexpr bool lists_every_field(FieldList<Field...>) {
  return requires {
    T{make_field_value(Field::pointer)...};
  }
  &&!requires {
    T{make_field_value(Field::pointer)..., {}};
  };
}

/// Whether BOOST_DESCRIBE_STRUCT lists all fields of T, in the order of their declaration.
template <class T>
constexpr bool is_fully_described = lists_every_field<std::remove_const_t<T>>(FieldsOf<T>{});

/// Calls visit(stored_name, field).
template <class T, class Visit>
void for_each_field(T& record, Visit visit) {
  static_assert(
      is_fully_described<T>,
      "BOOST_DESCRIBE_STRUCT must list every field, in order: a missing one is neither stored nor redacted");
  boost::mp11::mp_for_each<FieldsOf<T>>([&]<class Field>(Field) {
    constexpr std::string_view name = resolve_stored_name<Field::pointer>(Field::name);
    visit(name, record.*Field::pointer);
  });
}

/// Like for_each_field, but skips the field named by `T::transient_field`.
template <class T, class Visit>
void for_each_stored_field(T& record, Visit visit) {
  for_each_field(record, [&](std::string_view name, auto& field) {
    if constexpr (requires { T::transient_field; }) {
      if (name == T::transient_field) return;
    }
    visit(name, field);
  });
}

template <NamedEnum E>
std::vector<E> list_enumerators() {
  std::vector<E> values;
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<E>>(
      [&](auto entry) { values.push_back(entry.value); });
  return values;
}

/// Returns the stored spelling of `value`: "driver-wait" for driver_wait.
template <NamedEnum E>
std::string get_enum_name(E value) {
  std::string name;
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<E>>([&]<class Entry>(Entry) {
    if (Entry::value == value) name = resolve_stored_name<Entry::value>(Entry::name);
  });
  std::ranges::replace(name, '_', '-');
  return name;
}

template <NamedEnum E>
std::optional<E> parse_enum(std::string_view name) {
  static const auto enumerators = [] {
    std::vector<std::pair<std::string, E>> pairs;
    for (const E value : list_enumerators<E>()) pairs.emplace_back(get_enum_name(value), value);
    return pairs;
  }();
  for (const auto& [text, value] : enumerators) {
    if (text == name) return value;
  }
  return std::nullopt;
}

}  // namespace hangtrap
