// Turns a kernel's parameter types into integers, which signature.rs reads from a mangled name.
// This comes before the kernel's source, so that no macro of the user's can change it.
struct __half;
struct __half2;
namespace tercet_signature {
typedef unsigned long long Code;

// From the top: the type's size (32 bits), the size of one number in it (16), a letter for the
// sort of number (8), and these flags.
enum : Code { POINTER = 1, CONSTANT = 2, VECTOR = 4 };

template <Code C> struct Is { static constexpr Code code = C; };
template <class T, char Sort> using Number = Is<sizeof(T) << 32 | sizeof(T) << 16 | Sort << 8>;

template <class T, bool = __is_enum(T)> struct Type : Is<sizeof(T) << 32> {};
template <class T> struct Type<T, true> : Type<__underlying_type(T)> {};
template <> struct Type<void> : Is<0> {};
template <> struct Type<bool> : Number<bool, 'b'> {};
template <> struct Type<char> : Number<char, (char)-1 < 0 ? 'i' : 'u'> {};
template <> struct Type<__half> : Number<short, 'f'> {};
template <> struct Type<__half2> : Is<4ull << 32 | 2 << 16 | 'f' << 8 | VECTOR> {};

#define TERCET_VECTOR(T, V)                                                                        \
    template <> struct Type<V> : Is<sizeof(V) << 32 | (unsigned)Type<T>::code | VECTOR> {};
#define TERCET_NUMBER(T, sort, V)                                                                  \
    template <> struct Type<T> : Number<T, sort> {};                                               \
    TERCET_VECTOR(T, V##1) TERCET_VECTOR(T, V##2) TERCET_VECTOR(T, V##3) TERCET_VECTOR(T, V##4)
TERCET_NUMBER(signed char, 'i', char)
TERCET_NUMBER(unsigned char, 'u', uchar)
TERCET_NUMBER(short, 'i', short)
TERCET_NUMBER(unsigned short, 'u', ushort)
TERCET_NUMBER(int, 'i', int)
TERCET_NUMBER(unsigned int, 'u', uint)
TERCET_NUMBER(long, 'i', long)
TERCET_NUMBER(unsigned long, 'u', ulong)
TERCET_NUMBER(long long, 'i', longlong)
TERCET_NUMBER(unsigned long long, 'u', ulonglong)
TERCET_NUMBER(float, 'f', float)
TERCET_NUMBER(double, 'f', double)

template <class T> struct Pointee : Type<T> {};
template <class T> struct Pointee<const T> : Is<Pointee<T>::code | CONSTANT> {};
template <class T> struct Pointee<volatile T> : Pointee<T> {};
template <class T> struct Pointee<const volatile T> : Pointee<const T> {};
// A row of plain numbers has their code, with its own size.
template <Code C, Code Size>
using Row = Is<(C & 0xff00) && !(C & VECTOR) ? Size << 32 | (unsigned)C : C>;
template <class T, Code N> struct Pointee<T[N]> : Row<Pointee<T>::code, sizeof(T[N])> {};
template <class T, Code N> struct Pointee<const T[N]> : Is<Pointee<T[N]>::code | CONSTANT> {};

template <class T> struct Param : Type<T> {};
template <class T> struct Param<T *> : Is<Pointee<T>::code | POINTER> {};
template <class T> struct Param<T *__restrict__> : Param<T *> {};

// Picks the kernel where a built-in function has the same name.
template <class... P> __device__ constexpr auto tercet_kernel(void (*entry)(P...)) { return entry; }

template <Code...> struct List {};
template <class... P> __device__ List<Param<P>::code...> tercet_describe(void (*)(P...));
template <class> __global__ void tercet_name() {}
} // namespace tercet_signature
