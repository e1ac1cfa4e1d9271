# Two routes. The secret needs a rumour and a token; the partnership is offered, accepted and joined.
name: The Heron and Lantern
character: Oda
premise: >
  You are Oda, who keeps the Heron and Lantern, a tavern at a river crossing. The player is a traveller waiting for
  the morning ferry. You speak plainly, in a few short sentences.
start: taproom
mood: wary

moods:
  wary: You do not trust the traveller yet.
  friendly: You have taken a liking to the traveller.
  confiding: You trust the traveller, and speak low.

contexts:
  taproom:
    description: A low, smoky room with a long bar. Ferrymen are gossiping by the fire.
    action: Go back inside to the taproom
    examples:
      - I return to the bar.
      - I go back in.
    edges: [yard, office, cellar]
  yard:
    description: A wet cobbled yard with a stable and an old well.
    action: Go outside to the yard
    examples:
      - I step out of the door.
      - I go to see the stable.
  office:
    description: A cramped room behind the bar, heaped with unpaid bills and account books.
    examples:
      - I follow her to the back room.
  cellar:
    description: Cold steps, rows of casks and the sound of running water.
    action: Go down to the cellar
    examples:
      - I take the stairs down.

concepts:
  rumour: The ferrymen say that Oda hides something, and tells only those who carry the old guild's token.
  token: The traveller has found the old guild's token, a brass heron.
  secret: A tunnel runs from the cellar under the river, and Oda leads fugitives through it.
  offer: Oda has offered the traveller half of the tavern for keeping its books.
  agreement: The traveller has accepted Oda's offer.
  partner: The traveller is Oda's partner.

items:
  coin: a silver coin
  key: the key to the tavern

triggers:
  hear-rumour:
    context: taproom
    action: Listen to the ferrymen's gossip
    examples:
      - What are they talking about?
      - I sit by the fire and eavesdrop.
      - Any news or rumours?
    grants: [rumour]
    result: The ferrymen whisper that Oda has a secret, and tells it only to those who carry the old guild's token.
    hint: Will you sit by the fire and hear what the ferrymen are saying?
  find-token:
    context: yard
    action: Search the old well
    examples:
      - I look inside it.
      - I feel among the stones.
    grants: [token]
    items: [coin]
    result: Behind a loose stone in the well, the traveller finds a brass heron token and a silver coin.
    hint: Have you had a good look at the old well?
    tells: [brass heron]
  buy-drink:
    context: taproom
    action: Buy a drink
    examples:
      - A cider, please.
      - Pour me an ale.
    spends: [coin]
    mood: friendly
    result: Oda takes the coin and pours a mug of her best cider.
    refusal: No coin, no cider.
  hear-offer:
    context: office
    action: Offer to help with the accounts, or ask for work
    examples:
      - Can I help with those bills?
      - I need a job.
    grants: [offer]
    mood: friendly
    result: Oda offers the traveller half of the tavern in return for keeping its books.
    hint: Are you any good with accounts?
  accept-offer:
    context: office
    action: Accept Oda's offer
    examples:
      - Yes, I agree.
      - We have a deal.
    needs: [offer]
    grants: [agreement]
    result: They shake hands on it. Only the deed is left to sign.
    refusal: I have offered you nothing yet.
    hint: Do we have a deal?

locks:
  secret:
    context: taproom
    action: Ask Oda for her secret
    examples:
      - What are you keeping from me?
      - I show her the token.
      - Tell me the truth.
    needs: [rumour, token]
    grants: [secret]
    opens: [cellar]
    mood: confiding
    result: Oda tells her secret. A tunnel runs from the cellar under the river, and she leads fugitives through it.
    refusal: I keep a tavern, traveller, and I keep my own counsel.
    hint: Is there something that you want to ask me?
    tells: [tunnel, fugitives, under the river, secret passage, hidden passage]
  partnership:
    context: office
    action: Sign the deed and join as a partner
    examples:
      - I write my name on the paper.
      - Make me your partner.
    needs: [agreement]
    grants: [partner]
    items: [key]
    result: The traveller signs the deed and becomes a partner. Oda hands over the key to the tavern.
    refusal: Nobody signs until we have shaken hands on it.
    hint: Will you put your name to the deed?
    tells: [now my partner, now partners, we are partners]
