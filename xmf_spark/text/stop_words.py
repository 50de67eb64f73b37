"""Function words of Chinese, English, Japanese and Thai, which say little about who wrote them."""

_CHINESE = """
的 地 得 之 了 着 著 过 所 们 个 些 吗 呢 吧 啊 呀 啦 哦 噢 喔 嘛 哈 哇 嗯 呃 唉 哎 哟 呗 咯 嘞 么
我 你 妳 您 他 她 它 咱 俺 我们 你们 他们 她们 它们 咱们 自己 大家 别人 人家 其 其他 其它 其中
这 那 此 该 每 各 某 另 这个 那个 这些 那些 这样 那样 这么 那么 这里 那里 这儿 那儿 这种 那种
这是 这次 那次 每个 如此 谁 啥 哪 哪里 哪个 哪些 什么 怎么 怎样 怎么样 如何 为什么 为何 多少 几 几个
是 有 在 为 会 能 要 可 可以 可能 能够 应该 就是 还是 不是 只是 也是 都是 而是 算是 真是 还有 只有
不 没 没有 无 非 未 别 不会 不能 不要 不了 也 都 就 还 又 再 才 只 很 太 更 最 挺 真 真的 却 已 已经
曾 曾经 将 正 正在 一直 总是 非常 比较 有点 有些 其实 当然 也许 或许 大概 几乎 甚至 仍 仍然 依然 便
和 与 及 以及 跟 同 或 或者 而 而且 并 并且 且 但 但是 可是 不过 然而 然后 于是 因 因为 所以 因此
如果 若 如 虽 虽然 尽管 即使 无论 不管 只要 除了 不仅 不但 则 即 否则 另外 例如 的话 似的 等
把 被 让 给 对 对于 关于 向 从 自 到 往 于 以 由 由于 比 按 按照 根据 通过 为了 作为 当 用
上 下 中 里 内 前 后 时 时候 之前 之后 以前 以后 之间 之一 来 去 起 起来 出 出来 下来 下去 说 来说
一 二 两 三 一个 两个 一些 一点 一下 一种 一样 一起 一次 一切 一定 所有 任何 很多 许多 多 比如 等等
"""

# Apostrophes are signs, so "isn't" arrives as "isn" and "t".
_ENGLISH = """
an the this that these those some any each every either neither both all few many much more most
other others another such no nor not only own same me my mine myself we us our ours ourselves you
your yours yourself yourselves he him his himself she her hers herself it its itself they them their
theirs themselves who whom whose which what whatever when where why how am is are was were be been
being have has had having do does did doing will would shall should can cannot could may might must
ll re ve don doesn didn isn aren wasn weren hasn haven hadn won wouldn shouldn couldn ain
and but or if because as until while although though unless whether since so than then of at by for
with within without about against between among into onto through during before after above below to
from up down in out on off over under upon via per again once here there too very just also even
still yet ever quite rather really however etc im ive dont
"""

# ICU splits inflections from their stems, so those are listed too.
_JAPANESE = """
から まで より ので のに けど けれど でも だけ など って とか ため たり ながら では には とは へと
です でし でした でしょう ます まし ました ません せん だっ だった だろう ない なく なか なかっ たい
する した して しま される れる られる いる いた いて ある あり あっ あった なる なり なっ なった
てる った れて れた こと もの よう とき ところ これ それ あれ どれ この その あの どの ここ そこ
どこ こんな そんな そう そして しかし また まだ もう とても という として について 私 僕 俺 わたし
"""

_THAI = """
และ หรือ แต่ ก็ กับ ของ ที่ ซึ่ง ใน บน จาก ถึง โดย เพื่อ เพราะ ถ้า ว่า ให้ ได้ เป็น คือ มี อยู่ จะ แล้ว ยัง ไม่
ไป มา การ ความ นี้ นั้น นี่ อะไร มาก เลย ด้วย อีก กัน ฉัน ผม เรา เขา คุณ เธอ มัน ครับ ค่ะ คะ นะ
"""

# Kana, Thai consonants, and marks of length or repetition. Alone they are particles, inflections
# or parts of emoticons.
_SINGLE_LETTERS = [
    *map(chr, [*range(0x3041, 0x3097), *range(0x30A1, 0x30FB), *range(0x0E01, 0x0E2F)]),
    *"ー々ๆໆៗ",
]

BUILT_IN_STOP_WORDS = frozenset(
    [*(_CHINESE + _ENGLISH + _JAPANESE + _THAI).split(), *_SINGLE_LETTERS]
)
