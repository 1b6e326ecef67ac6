#include "pairs.h"

struct Left {};
struct Right {};
extern "C" {
extern volatile int sink;

KEEP void risk(int x) {
    if (x == 1) throw Left();
    if (x == 2) throw Right();
}

#define CATCH(name, Type) KEEP int name(int x) { try { risk(x); } catch (Type) { return -1; } return sink; }
PAIR(same_catch, CATCH, Left &, Left &)
PAIR(near_type, CATCH, Left &, Right &)
PAIR(near_imported_type, CATCH, int, long)
PAIR(near_any_type, CATCH, Left &, ...)

#define CATCH_TWO(name, First, Second) \
    KEEP int name(int x) { try { risk(x); } catch (First) { return 1; } catch (Second) { return 2; } return sink; }
CATCH_TWO(same_clauses_1, Left &, Right &)
CATCH_TWO(same_clauses_2, Left &, Right &)
CATCH_TWO(near_clauses_1, Left &, Right &)
CATCH_TWO(near_clauses_2, Right &, Left &)

#if __cplusplus < 201703
#define ALLOW(name, Type) KEEP int name(int x) throw(Type) { risk(x); return sink; }
PAIR(same_specification, ALLOW, Left, Left)
PAIR(near_specification, ALLOW, Left, Right)
#endif

#define PROMISE(name, flag) KEEP int name(int x) noexcept(flag) { risk(x); return sink + 1; }
PAIR(near_noexcept, PROMISE, true, false)

#define THROW(name, Type) KEEP int name(int x) { if (x) throw Type(); return sink; }
PAIR(same_throw, THROW, Left, Left)
PAIR(near_throw, THROW, Left, Right)

struct Guard { ~Guard() { sink = 9; } };
#define CLEAN_UP(name, unused) KEEP int name(int x) { Guard guard; risk(x); return sink; }
PAIR(same_clean_up, CLEAN_UP, , )
}
