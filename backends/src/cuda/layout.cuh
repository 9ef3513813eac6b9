// Turns the members of a kernel's structs into integers, which layout.rs reads from a mangled name.
// C++ cannot list members, so the words of the source are tried as their names.
namespace tercet_signature {
enum : Code { ENUM = 8, END = ~0ull };

// NVRTC 12.4 crashes on a mangled name of some 32 KiB, so members that would make a list longer
// than this are left out. Each takes five codes.
constexpr Code MAX_CODES = 1500;
template <bool, class Then, class Else> struct If { typedef Then list; };
template <class Then, class Else> struct If<false, Then, Else> { typedef Else list; };
template <Code... A, Code... B>
__device__ typename If<sizeof...(A) + sizeof...(B) + 5 <= MAX_CODES, List<A..., B...>, List<A...>>::list
operator+(List<A...>, List<B...>);

template <class T> struct Item { typedef T type; };
template <class T> struct Item<const T> : Item<T> {};
template <class T> struct Item<volatile T> : Item<T> {};
template <class T> struct Item<const volatile T> : Item<T> {};
template <class T, Code N> struct Item<T[N]> : Item<T> {};
template <class T, Code N> struct Item<const T[N]> : Item<T> {};
template <class T, Code N> struct Item<volatile T[N]> : Item<T> {};
template <> struct Item<void> : Item<char> {};

// A union, a vector and a number have no members here.
template <class T, bool = __is_class(T) && !(unsigned)Type<T>::code> struct Members {
    typedef List<> list;
};

// The word that names it, its offset, its size, the code of its items, their members, and END.
template <Code Word, Code Offset, class M, class T = typename Item<M>::type, Code... Inner>
__device__ List<Word, Offset, sizeof(M), Type<T>::code | (__is_enum(T) ? ENUM : 0), Inner..., END>
member(List<Inner...>);
template <Code Word, Code Offset, class M> struct Member {
    typedef decltype(member<Word, Offset, M>(typename Members<typename Item<M>::type>::list())) list;
};

// Only a data member has a `type`: no function, static member or array of unknown length does.
template <class Pointer, class = void> struct Data {};
template <class M, class C> struct Data<M C::*, decltype(void(sizeof(M)))> { typedef M type; };

#ifdef __CUDACC_RTC__
#define TERCET_OFFSET(T, word) (Code)__INTADDR__(&((T *)0)->word)
#else
#define TERCET_OFFSET(T, word) __builtin_offsetof(T, word)
#endif
#define TERCET_WORD(N, word)                                                                       \
    template <class __T, class __M = typename Data<decltype(&__T::word)>::type>                    \
    __device__ typename Member<N, TERCET_OFFSET(__T, word), __M>::list word##_tercet(int);

template <class T> struct Passed : Item<T> {};
template <class T> struct Passed<T *> : Item<T> {};
template <class T> struct Passed<T *__restrict__> : Item<T> {};

// Joins the parameters' lists. NVRTC 12.4 cannot do that with a fold expression.
template <class... Lists> struct All { typedef List<> list; };
template <class Only> struct All<Only> { typedef Only list; };
template <Code... A, Code... B, class... Rest>
struct All<List<A...>, List<B...>, Rest...>
    : If<sizeof...(A) + sizeof...(B) <= MAX_CODES, All<List<A..., B...>, Rest...>, All<List<A...>>>::list {};
template <class... P>
__device__ typename All<typename Member<0, 0, typename Passed<P>::type>::list...>::list
tercet_layouts(void (*)(P...));
} // namespace tercet_signature
